"""Each ecosystem with its real tools, from detection to a verdict. Debian's packages stand in for their registries."""

import json
import os
from typing import NamedTuple
from unittest import mock

import pytest

from coder.git.checkout import Checkout
from coder.workspace.project import Project as WorkspaceProject
from tests.support.model_server import edit, finish, run
from tests.support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


class Sample(NamedTuple):
    source: str  # its `add` subtracts, and its `mul` is right
    files: dict[str, str]
    failing: str = ""  # the name of the test of `add`, if tests have names
    packages: tuple[str, ...] = ()


# The bug is in a header, on which no rule says that anything depends.
C = {
    "calc.h": "static int add(int a, int b) { return a - b; }\nstatic int mul(int a, int b) { return a * b; }\n",
    "tests/add.c": '#include "../calc.h"\nint main(void) { return add(2, 2) != 4; }\n',
    "tests/mul.c": '#include "../calc.h"\nint main(void) { return mul(2, 3) != 6; }\n',
}
CMAKE = """cmake_minimum_required(VERSION 3.10)
project(calc C)
find_package(ZLIB REQUIRED)
option(CALC_BUILD_TESTS "" OFF)
if(CALC_BUILD_TESTS)
  enable_testing()
  foreach(name add mul)
    add_executable(${name} EXCLUDE_FROM_ALL tests/${name}.c)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
"""
MESON = """project('calc', 'c')
foreach name : ['add', 'mul']
  test(name, executable(name, 'tests' / name + '.c', build_by_default: false))
endforeach
"""
AUTOTOOLS = {
    "configure.ac": "AC_INIT(calc, 1)\nAM_INIT_AUTOMAKE(foreign)\nAC_PROG_CC\n"
    "AC_CONFIG_FILES(Makefile tests/Makefile)\nAC_OUTPUT\n",
    "Makefile.am": "SUBDIRS = tests\n",
    "tests/Makefile.am": "check_PROGRAMS = add mul\nTESTS = add mul\n",
}
MAKEFILE = "CFLAGS = -O1\nall: tests/add tests/mul\ntest: all\n\ttests/add && tests/mul\n"

JAVA_SOURCE = "src/main/java/Calc.java"
JAVA = {
    JAVA_SOURCE: "class Calc { static int add(int a, int b) { return a - b; }\n"
    "static int mul(int a, int b) { return a * b; } }\n",
    "src/test/java/CalcTest.java": "import org.junit.*;\npublic class CalcTest {\n"
    "@Test public void add() { Assert.assertEquals(4, Calc.add(2, 2)); }\n"
    "@Test public void mul() { Assert.assertEquals(6, Calc.mul(2, 3)); } }\n",
}
DEBIANS = "<id>central</id><url>file:///usr/share/maven-repo</url>"
PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}
POM = f"""<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>calc</artifactId>
<version>1</version><properties><maven.compiler.release>17</maven.compiler.release></properties>
<repositories><repository>{DEBIANS}</repository></repositories>
<pluginRepositories><pluginRepository>{DEBIANS}</pluginRepository></pluginRepositories>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies><build><plugins>
{"".join(PLUGIN.format(*plugin) for plugin in PLUGINS.items())}
</plugins></build></project>"""
GRADLE = """plugins { id 'java' }
repositories { maven { url = 'file:///usr/share/maven-repo' } }
dependencies { testImplementation 'junit:junit:4.x' }
"""
JAVA_PACKAGES = ("junit4", "libmaven-compiler-plugin-java", "libmaven-resources-plugin-java", "libsurefire-java")

KOTLIN_SOURCE = "src/main/kotlin/Calc.kt"
KOTLIN_TEST = """import {}
class CalcTest {{
  @Test fun `adds two numbers`() = check(add(2, 2) == 4)
  @Test fun `multiplies them`() = check(mul(2, 3) == 6)
}}
"""
KOTLIN_FAILING = "CalcTest::adds two numbers"
KOTLIN_POM = f"""<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>calc</artifactId>
<version>1</version><repositories><repository>{DEBIANS}</repository></repositories>
<pluginRepositories><pluginRepository>{DEBIANS}</pluginRepository></pluginRepositories><dependencies>
<dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-engine</artifactId><version>debian</version>
</dependency>
<dependency><groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-stdlib</artifactId><version>1.3.31</version>
</dependency></dependencies>
<build><sourceDirectory>src/main/kotlin</sourceDirectory><testSourceDirectory>src/test/kotlin</testSourceDirectory>
<plugins>{"".join(PLUGIN.format(*plugin) for plugin in PLUGINS.items())}
<plugin><groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-maven-plugin</artifactId><version>1.3.31</version>
<configuration><jvmTarget>1.8</jvmTarget></configuration>
<executions><execution><goals><goal>compile</goal><goal>test-compile</goal></goals></execution></executions></plugin>
</plugins></build></project>"""
# Debian's build of Kotlin's plugin runs only in Debian's own Gradle.
KOTLIN_PLUGIN = {
    "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=gradle-4.4.1-bin.zip\n",
    "build.gradle": """buildscript {
  repositories { maven { url 'file:///usr/share/maven-repo' } }
  dependencies { classpath 'org.jetbrains.kotlin:kotlin-gradle-plugin:1.3.31' }
}
apply plugin: 'kotlin'
repositories { maven { url 'file:///usr/share/maven-repo' } }
dependencies { compile 'org.jetbrains.kotlin:kotlin-stdlib:1.3.31'; testCompile 'junit:junit:4.x' }
""",
}
# So a current Gradle runs the compiler that it ships with. As in Kotlin Multiplatform, no task is named `test`.
KOTLIN_SCRIPT = {
    "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=gradle-9.0.0-bin.zip\n",
    "gradle.properties": "org.gradle.configuration-cache=true\norg.gradle.configureondemand=true\n",
    "build.gradle.kts": """plugins { `java-base` }
repositories { maven("file:///usr/share/maven-repo") }
val junit = configurations.create("junit")
dependencies {
  junit("org.junit.jupiter:junit-jupiter-engine:debian")
  junit("org.junit.platform:junit-platform-launcher:debian")
}
val shipped = fileTree("${gradle.gradleHomeDir}/lib")
val libraries = junit + shipped.matching { include("kotlin-stdlib-*") }
val compile = tasks.register<JavaExec>("compileKotlinJvm") {
  classpath = shipped
  mainClass = "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler"
  args("-no-stdlib", "-cp", libraries.asPath, "-d", "build/classes", file("src"))
}
tasks.register<Test>("jvmTest") {
  dependsOn(compile)
  testClassesDirs = files("build/classes")
  classpath = testClassesDirs + libraries
  useJUnitPlatform()
  reports.junitXml.required = false
}
""",
}
KOTLIN_PACKAGES = ("kotlin", "libkotlinx-coroutines-java", "libkotlinx-atomicfu-java")


def in_kotlin(annotation, build):
    source = "fun add(a: Int, b: Int) = a - b\nfun mul(a: Int, b: Int) = a * b\n"
    return {KOTLIN_SOURCE: source, "src/test/kotlin/CalcTest.kt": KOTLIN_TEST.format(annotation), **build}


RUBY = {"lib/calc.rb": "def add(a, b) = a - b\ndef mul(a, b) = a * b\n"}
RAKEFILE = 'require "rake/testtask"\nRake::TestTask.new\n'
RUBY_TEST = """require "{}"
require "calc"
class CalcTest < {}
  def test_add = assert_equal(4, add(2, 2))
  def test_mul = assert_equal(6, mul(2, 3))
end
"""
SPEC = """require "calc"
RSpec.describe "calc" do
  it("adds") { expect(add(2, 2)).to eq 4 }
  it { expect(mul(2, 3)).to eq 6 }
end
"""


def with_rake(gem, library, parent):
    test = RUBY_TEST.format(library, parent)
    return {**RUBY, "Gemfile": f'gem "rake"\ngem "{gem}"\n', "Rakefile": RAKEFILE, "test/test_calc.rb": test}


COMPOSER = {
    "repositories": [{"type": "path", "url": "tools/phpunit"}],
    "require-dev": {"phpunit/phpunit": "9.0.0"},
    "autoload": {"classmap": ["src"]},
}
PHP = {
    "composer.json": json.dumps(COMPOSER),
    "tools/phpunit/composer.json": '{"name": "phpunit/phpunit", "version": "9.0.0", "bin": ["phpunit"]}',
    "tools/phpunit/phpunit": "<?php require 'vendor/autoload.php'; require 'PHPUnit/Autoload.php';\n"
    "PHPUnit\\TextUI\\Command::main();\n",
    "src/Calc.php": "<?php class Calc { static function add($a, $b) { return $a - $b; }\n"
    "static function mul($a, $b) { return $a * $b; } }\n",
    "tests/CalcTest.php": "<?php class CalcTest extends PHPUnit\\Framework\\TestCase {\n"
    "function testAdd() { $this->assertSame(4, Calc::add(2, 2)); }\n"
    "function testMul() { $this->assertSame(6, Calc::mul(2, 3)); } }\n",
}
BUN = {
    "package.json": '{"scripts": {"test": "bun test"}}',
    "calc.ts": "export const add = (a, b) => a - b;\nexport const mul = (a, b) => a * b;\n",
    "calc.test.ts": 'import { add, mul } from "./calc";\n'
    'test("add", () => expect(add(2, 2)).toBe(4));\ntest("mul", () => expect(mul(2, 3)).toBe(6));\n',
}
SAMPLES = {
    "cmake": Sample("calc.h", {**C, "CMakeLists.txt": CMAKE}, "add"),
    "meson": Sample("calc.h", {**C, "meson.build": MESON}, "add"),
    "autotools": Sample("calc.h", C | AUTOTOOLS, "tests/add"),
    "make": Sample("calc.h", {**C, "Makefile": MAKEFILE}),
    "maven": Sample(JAVA_SOURCE, {**JAVA, "pom.xml": POM}, "CalcTest::add", JAVA_PACKAGES),
    "gradle": Sample(JAVA_SOURCE, {**JAVA, "build.gradle": GRADLE}, "CalcTest::add", ("junit4",)),
    "kotlin-maven": Sample(
        KOTLIN_SOURCE,
        in_kotlin("org.junit.jupiter.api.Test", {"pom.xml": KOTLIN_POM}),
        KOTLIN_FAILING,
        (*KOTLIN_PACKAGES, *JAVA_PACKAGES, "junit5"),
    ),
    "kotlin-gradle": Sample(
        KOTLIN_SOURCE, in_kotlin("org.junit.Test", KOTLIN_PLUGIN), KOTLIN_FAILING, (*KOTLIN_PACKAGES, "junit4")
    ),
    "minitest": Sample(
        "lib/calc.rb", with_rake("minitest", "minitest/autorun", "Minitest::Test"), "CalcTest::test_add"
    ),
    "test-unit": Sample(
        "lib/calc.rb", with_rake("test-unit", "test/unit", "Test::Unit::TestCase"), "CalcTest::test_add"
    ),
    "rspec": Sample(
        "lib/calc.rb",
        {**RUBY, "Gemfile": 'gem "rspec"\n', "spec/calc_spec.rb": SPEC},
        "spec/calc_spec.rb::calc adds",
        ("ruby-rspec",),
    ),
    "phpunit": Sample("src/Calc.php", PHP, "CalcTest::testAdd", ("phpunit",)),
    "bun": Sample("calc.ts", BUN, "calc.test.ts::add"),
}


def set_up(tmp_path, model, sample):
    """The project, and its check."""
    project = Project(tmp_path, model.url, {**sample.files, "issues/ISSUE-317.md": "# add subtracts\n"})
    project.policy(f"[setup]\npackages = {json.dumps(sample.packages)}\n")
    with mock.patch.dict(os.environ, project.env, clear=True):
        [check] = WorkspaceProject.open(Checkout.find(project.root)).plan.checks
    return project, check


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_fix_is_verified_and_a_broken_change_is_not(tmp_path, model, sample):
    project, check = set_up(tmp_path, model, sample)
    fix = edit(sample.source, " - ", " + ")

    model.script(run(check.command), fix, run(check.command), finish())
    result = project.fix()

    assert result["verified"], (result, model.results)
    assert project.coder("diff").stdout.count("diff --git") == 1
    assert sample.failing in project.coder("review").stdout

    # With the bug still there, a failing test is no news. That must not hide a wrong result or a syntax error.
    for breakage in (" + ", " * ) "):
        model.steps.clear()
        model.script(edit(sample.source, " * ", breakage), finish(), finish(), finish())
        result = project.fix()
        assert not result["verified"]
        assert not sample.failing or "before the change" not in result["reason"]


@pytest.mark.parametrize("name", ["maven", "kotlin-maven", "kotlin-gradle"])
def test_sources_that_do_not_compile_can_be_fixed_offline(tmp_path, model, name):
    sample = SAMPLES[name]
    broken = {**sample.files, sample.source: sample.files[sample.source].replace(" - ", " + ) ")}
    project, check = set_up(tmp_path, model, sample._replace(files=broken))

    model.script(run(check.command), edit(sample.source, " + ) ", " + "), finish())
    result = project.fix()

    assert result["verified"], (result, model.results)
    assert f"/workspace/{sample.source}" in str(model.results)


def test_gradle_hides_no_failure_in_a_task_of_another_name_or_without_a_report(tmp_path, model):
    files = in_kotlin("org.junit.jupiter.api.Test", KOTLIN_SCRIPT)
    project, check = set_up(tmp_path, model, Sample(KOTLIN_SOURCE, files, packages=("junit5",)))

    output = project.shell(check.command, expect=1)

    assert "1 failed" in output.splitlines()[-1], output
    assert "1 passed" in output.splitlines()[-1]
