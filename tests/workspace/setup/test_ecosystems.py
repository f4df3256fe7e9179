"""From the files of a project in each language to its tools and its check."""

import json
import subprocess

import pytest

from coder.agent.brief import brief
from coder.code.testing import belongs_to_tests
from coder.trackers.issue import parse_issue
from coder.workspace.setup.changes import missing_install
from coder.workspace.setup.mirrors import mirror_settings
from coder.workspace.setup.ranges import conda_range

CMAKE = "project(app C)\nenable_testing()\n"
MAKE = {"Makefile": "app: app.o\n\t$(CC) app.o\ncheck: app\n\t./app\n", "app.c": ""}
POM = "<project><properties><maven.compiler.release>{}</maven.compiler.release></properties></project>"
WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
GRADLE_9 = {WRAPPER: "url=a/gradle-9.1.0-bin.zip"}
SCRIPT, CATALOG = "build.gradle.kts", "gradle/libs.versions.toml"
XUNIT = '<Project><TargetFramework>net9.0</TargetFramework><PackageReference Include="xunit" Version="2" /></Project>'
RAKE = {"Gemfile": 'gem "rake"\n', "Rakefile": "Rake::TestTask.new do |t|\nend\n", "test/test_a.rb": ""}
BUN_REPORT = "--reporter=junit --reporter-outfile=/tmp/bun-test.xml"


def package(**fields):
    return {"package.json": json.dumps({"scripts": {"test": "node --test"}, **fields})}


def composer(php):
    manifest = {"require": {"php": php}, "require-dev": {"phpunit/phpunit": "^10"}}
    return {"composer.json": json.dumps(manifest), "phpunit.xml.dist": ""}


def saved_on_windows(files):
    return {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}


CHECKS = {
    "cmake": ({"CMakeLists.txt": CMAKE, **MAKE}, "coder-test cmake"),
    "cmake's switches": (
        {
            "CMakeLists.txt": CMAKE + 'option(APP_BUILD_TESTS "Tests (all)" OFF)\noption(APP_FUZZ_TESTS "" OFF)\n'
            'OPTION(APP_NO_TESTS "" ON)\noption(APP_TESTING "" ON)\nif(BUILD_TESTING AND APP_LATEST)\n',
            "vendor/lib/CMakeLists.txt": 'option(LIB_BUILD_TESTS "" OFF)',
        },
        "coder-test cmake -DAPP_BUILD_TESTS=ON -DAPP_NO_TESTS=OFF -DBUILD_TESTING=ON",
    ),
    "the build system that has the tests": (
        {
            "CMakeLists.txt": "project(app C)\n# enable_testing()\n",
            "meson.build": "project('app')\n",
            "meson_options.txt": "option('tests', description: 'a (b)',\n type : 'feature')\n",
            "tests/meson.build": "test('a', a)\n",
        },
        "coder-test meson -Dtests=enabled",
    ),
    "autotools": (
        {"configure.ac": "AC_ARG_ENABLE([tests])\n", "t/Makefile.am": "TESTS = a\n"},
        "coder-test autotools --enable-tests",
    ),
    "make": (MAKE, "coder-test make check"),
    "make for the tests alone": ({"a.h": "", "tests/Makefile": "all:\n\t$(CC) a.c\n"}, "coder-test make -C tests"),
    "C in a subfolder": ({"my lib/CMakeLists.txt": CMAKE}, "cd './my lib' && coder-test cmake"),
    "C with a formatter's settings": ({**MAKE, "pyproject.toml": "[tool.black]\n"}, "coder-test make check"),
    "C with a web site": ({**MAKE, "Gemfile": 'gem "jekyll"\n'}, "coder-test make check"),
    "an extension": (
        {"Cargo.toml": "[package]\n", "native/CMakeLists.txt": CMAKE, **MAKE},
        "cargo test --no-fail-fast",
    ),
    "maven before gradle": ({"pom.xml": POM.format(17), "build.gradle": ""}, "coder-test maven"),
    "gradle": ({"settings.gradle.kts": "", "app/build.gradle.kts": ""}, "coder-test gradle"),
    "dotnet": ({"App.sln": "", "App.More.sln": "", "test/A/A.csproj": XUNIT}, "coder-test dotnet ./App.sln"),
    "several frameworks": (
        {"A.csproj": XUNIT.replace("Framework>net9.0", "Frameworks>net48;net8.0;net10.0")},
        "coder-test dotnet ./A.csproj --framework net10.0",
    ),
    "rake": (RAKE, "bundle exec rake test"),
    "rspec": ({"Gemfile": "", ".rspec": ""}, "bundle exec rspec"),
    "a gem's extension": (
        {"Gemfile": "", ".rspec": "", "Rakefile": "Rake::ExtensionTask.new"},
        "bundle exec rake compile && bundle exec rspec",
    ),
    "phpunit": (composer("^8.1"), "vendor/bin/phpunit --log-junit /tmp/phpunit.xml"),
    "bun's runner": (package(scripts={"test": "bun test --timeout 9 && tsc"}), f"bun test --timeout 9 {BUN_REPORT}"),
    "bun with no script": (
        {**package(scripts={}, dependencies={"a": "1"}), "bun.lock": "", "a.test.ts": ""},
        f"bun test {BUN_REPORT}",
    ),
    "bun with another runner": ({**package(), "bun.lockb": ""}, "bun run test"),
}


@pytest.mark.parametrize("saved", [dict, saved_on_windows])
@pytest.mark.parametrize(("files", "expected"), CHECKS.values(), ids=CHECKS)
def test_each_project_gets_one_check(repository, files, expected, saved):
    plan = repository.plan(saved(files))
    assert [check.command for check in plan.checks] == [expected]
    subprocess.run(["bash", "-n", "-c", "\n".join([*plan.commands, expected, plan.checks[0].trial])], check=True)


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "test:\n\t./lint.sh\n", "samples/a.c": ""},
        {"win32/CMakeLists.txt": "project(port C)"},
        {"build.gradle": "plugins { id 'com.android.application' }"},
        {"App.sln": "", "App.vcxproj": ""},
        {"composer.json": '{"name": "a/theme"}'},
    ],
)
def test_what_is_passed_over(repository, files):
    assert repository.plan(files).commands == ()


@pytest.mark.parametrize(
    ("files", "tools"),
    [
        ({"CMakeLists.txt": "cmake_minimum_required(VERSION 3.10...3.30)"}, {}),
        ({"CMakeLists.txt": "cmake_minimum_required(VERSION 3.28)"}, {"cmake": ">=3.28"}),
        ({"meson.build": "project('a', meson_version: '>= 1.3.0')"}, {"meson": ">=1.3.0"}),
        ({"pom.xml": POM.format("1.8")}, {"openjdk": "17.*", "maven": "3.*"}),
        ({"pom.xml": POM.format("1.6")}, {"openjdk": "8.*", "maven": "3.*"}),
        ({"pom.xml": POM.format(19)}, {"openjdk": "21.*", "maven": "3.*"}),
        ({"pom.xml": POM.format(8), ".java-version": "temurin64-11.0.2\n"}, {"openjdk": "11.*", "maven": "3.*"}),
        ({"build.gradle": "", WRAPPER: "url=a/gradle-6.3-bin.zip"}, {"openjdk": "11.*", "gradle": "6.*"}),
        ({"build.gradle": "", WRAPPER: "url=a/gradle-4.4-bin.zip"}, {}),
        ({"build.gradle.kts": "kotlin { jvmToolchain(21) }"}, {"openjdk": "21.*", "gradle": "8.*"}),
        ({SCRIPT: "// jvmToolchain(21)\njvmToolchain(11)", **GRADLE_9}, {"openjdk": "11.*", "gradle": "8.*"}),
        ({SCRIPT: "kotlin { jvmToolchain(25) }"}, {"openjdk": "25.*", "gradle": "9.*"}),
        (
            {SCRIPT: "", "buildSrc/src/main/kotlin/shared.gradle.kts": "kotlin { jvmToolchain(21) }", **GRADLE_9},
            {"openjdk": "21.*", "gradle": "9.*"},
        ),
        (
            {SCRIPT: "jvmToolchain(libs.versions.jdk.get().toInt())", CATALOG: '[versions]\njdk = "21"\n'},
            {"openjdk": "21.*", "gradle": "8.*"},
        ),
        ({SCRIPT: "jvmTarget.set(JvmTarget.JVM_21)"}, {"openjdk": "21.*", "gradle": "8.*"}),
        ({SCRIPT: 'kotlinOptions.jvmTarget = "21"'}, {"openjdk": "21.*", "gradle": "8.*"}),
        ({"pom.xml": "<kotlin.compiler.jvmTarget>21</kotlin.compiler.jvmTarget>"}, {"openjdk": "21.*", "maven": "3.*"}),
        ({"A.csproj": XUNIT}, {"dotnet": "9.*"}),
        ({"A.csproj": XUNIT, "global.json": '{"sdk": {"version": "10.0.100"}}'}, {"dotnet": "10.*"}),
        ({**RAKE, "a.gemspec": '  s.required_ruby_version = ">= 2.5"'}, {}),
        ({**RAKE, "a.gemspec": "  s.required_ruby_version = ['>= 3.2', '< 4']"}, {"ruby": ">=3.2,<4"}),
        ({**RAKE, ".ruby-version": "ruby-3.3.1\n"}, {"ruby": "3.3.*"}),
        ({**RAKE, "Gemfile": 'ruby file: ".ruby-version"', ".ruby-version": "3.3.1"}, {"ruby": "3.3.1.*"}),
        (composer("^7.4 || ~8.1"), {}),
        (composer(">=8.3"), {"php": ">=8.3"}),
        (package(), {"nodejs": "22.*"}),
        ({**package(), ".nvmrc": "# why\nv20.11.0\n"}, {"nodejs": "20.*"}),
        ({**package(), ".nvmrc": "lts/hydrogen"}, {"nodejs": "18.*"}),
        (package(volta={"node": "16.1.0"}), {"nodejs": "16.*"}),
        (package(engines={"node": ">= 18 < 21"}), {"nodejs": "20.*"}),
        (package(engines={"node": "^22.12"}), {"nodejs": "22.*,>=22.12,<23"}),
        ({**package(engines={"node": ">=25"}), ".nvmrc": "18"}, {"nodejs": ">=25"}),
    ],
)
def test_the_toolchain_is_one_that_the_project_allows(repository, files, tools):
    plan = repository.plan(files)
    helpers = ("gcc", "gxx", "pkg-config")
    assert {tool.package: tool.versions for tool in plan.tools if tool.package not in helpers} == tools


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("*", ""),
        ("18.x || *", ""),
        ("18.x || >=20.1.0", "18.*|>=20.1.0"),
        ("~18.2", ">=18.2,<18.3"),
        ("~> 3.1", ">=3.1,<4"),
        ("~> 3.1.4", ">=3.1.4,<3.2"),
        ("16 - 20", ">=16,<21"),
        (">=3.0.0.pre; $(id)", ">=3.0.0"),
    ],
)
def test_ranges(written, expected):
    assert conda_range(written) == expected


FETCHED = "set(V %s)\nFetchContent_Declare(a\n  GIT_TAG v${V})"
DEPENDENCY = "<dependency><groupId>a</groupId><artifactId>b</artifactId><version>${v}</version></dependency><v>%s</v>"


@pytest.mark.parametrize(
    ("path", "old", "new", "subject"),
    [
        ("CMakeLists.txt", CMAKE, CMAKE + "add_test(a a)", None),
        ("CMakeLists.txt", CMAKE, CMAKE + "pkg_check_modules(FFI REQUIRED libffi)", "libffi"),
        ("CMakeLists.txt", FETCHED % 1, FETCHED % 2, "a GIT_TAG v2"),
        ("pom.xml", DEPENDENCY % 1, DEPENDENCY % 2, "a:b:2"),
        ("build.gradle", "", "implementation 'a:b:2'", "a:b:2"),
        ("build.gradle", "", "plugins { id 'a.b' version '2' }", "id 'a.b' version '2'"),
        (SCRIPT, "", 'testImplementation(kotlin("test"))', 'kotlin("test")'),
        (SCRIPT, 'kotlin("jvm") version "1"', 'kotlin("jvm") version "2"', 'kotlin("jvm") version "2"'),
        (SCRIPT, "", 'plugins { id("a.b") version "2" }', 'id("a.b") version "2"'),
        (SCRIPT, "", "implementation(libs.ktor.core)", "libs.ktor.core"),
        (SCRIPT, 'val ktor = "2.3"', 'val ktor = "3.0"', 'ktor = "3.0"'),
        (SCRIPT, 'version = "1.0"', 'version = "1.1"\ndescription = "a"', None),
        ("A.csproj", XUNIT, XUNIT.replace('"2"', '"3"'), "xunit 3"),
    ],
)
def test_a_new_dependency_needs_set_up(repository, path, old, new, subject):
    trees = [repository.tree({path: text}) for text in (old, new)]
    missing = missing_install(repository.view, repository.policy, repository.plan({path: old}), *trees)
    assert (missing and missing.subject) == subject


@pytest.mark.parametrize(("path", "line"), [(CATALOG, "ktor.version = '%s.0'"), ("gradle.properties", "ktor=%s.0")])
def test_a_version_outside_gradles_scripts_needs_set_up(repository, path, line):
    old, new = ({SCRIPT: "", path: line % version} for version in (2, 3))
    trees = [repository.tree(files) for files in (old, new)]
    assert missing_install(repository.view, repository.policy, repository.plan(old), *trees).subject == line % 3


def test_kotlins_sources_are_found_and_told_from_its_tests(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("CODER_HOME", str(tmp_path))
    tests = {"a/src/test/kotlin/CartSpec.kt": "class CartSpec", "b/src/commonTest/kotlin/Fakes.kt": "class Fakes"}
    source = "fun cartTotal(): Int {\n    check(isOpen)\n    return 41\n}\n"
    sources = {"a/src/main/kotlin/Cart.kt": source, "a/src/main/kotlin/TypeSpec.kt": "class TypeSpec"}
    tree = repository.tree(tests | sources)

    assert {path for path in tests | sources if belongs_to_tests(repository.store, tree, path)} == set(tests)
    report = parse_issue(b"`cartTotal` is wrong", "test")
    assert "return 41" in brief(report, repository.view, tree, repository.policy).text


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"A.sln": "A.csproj", "A.All.sln": "A.csproj tests\\T.csproj"}, "coder-test dotnet ./A.All.sln"),
        ({"tests/U.csproj": "MSTest.Sdk"}, "coder-test dotnet ./tests/T.csproj && coder-test dotnet ./tests/U.csproj"),
    ],
)
def test_a_dotnet_check_names_what_holds_the_tests(repository, files, check):
    plan = repository.plan({"A.csproj": "", "tests/T.csproj": "Microsoft.NET.Test.Sdk", **files})
    assert [one.command for one in plan.checks] == [check]


def test_kotlin_for_another_platform_is_not_verified_by_the_jvms_tests(repository):
    script = 'plugins { kotlin("multiplatform") }\nkotlin { jvm("desktop"); js() }\n'
    files = {f"lib/src/{name}Main/kotlin/A.kt": "" for name in ("common", "desktop", "js")}
    tests, refusal = repository.plan({"settings.gradle.kts": "", "lib/build.gradle.kts": script, **files}).checks
    assert (tests.command, refusal.paths) == ("coder-test gradle", ("/lib/src/jsMain/",))
    assert subprocess.run(["sh", "-c", refusal.command], capture_output=True).returncode == 1


def test_only_the_addresses_of_mirrors_come_in(tmp_path, monkeypatch):
    address = "https://me:secret@mirror.example/all"
    files = {
        ".m2/settings.xml": '<settings xmlns="urn:a"><servers><server><password>secret</password></server></servers>'
        f"<mirrors><mirror><mirrorOf>*</mirrorOf><url>{address}</url></mirror></mirrors></settings>",
        ".nuget/NuGet/NuGet.Config": f'<c><packageSources><add key="a" value="{address}"/><add key="b" value="/x"/>'
        "</packageSources></c>",
        ".bundle/config": f'---\nBUNDLE_MIRROR__ALL: "{address}"\nBUNDLE_MIRROR__EXAMPLE: "me:secret"\n',
        ".composer/config.json": json.dumps({"repositories": {"a": {"type": "composer", "url": address}}}),
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path))

    settings = str(mirror_settings())

    assert settings.count("https://mirror.example/all") == len(files)
    assert "secret" not in settings
    (tmp_path / ".m2/settings.xml").write_text("<settings")
    assert "CODER_MAVEN_MIRRORS" not in mirror_settings()[0]
