"""Java and Kotlin, with Maven or Gradle. Their wrappers are passed over for conda-forge's build of the same series."""

import re

from coder.workspace.setup.built import MAX_BUILD_FILES, files_beneath, preparing, testing
from coder.workspace.setup.declared.project import no_newer_than_tested
from coder.workspace.setup.ecosystem import Check, Ecosystem, Part, Tool, failing_for
from coder.workspace.setup.files import Folder
from coder.workspace.setup.ranges import tool_version

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
LONG_TERM_JAVAS = (8, 11, 17, 21, 25)
USUAL_JAVA = 17
JAVA = r"(?:1[._])?(\d+)"
MAVEN_JAVA = (
    rf"<(?:maven\.compiler\.)?(?:source|target|release|testRelease|testSource)>\s*{JAVA}\s*<",
    rf"<(?:kotlin\.compiler\.)?(?:jvmTarget|jdkRelease)>\s*{JAVA}\s*<",
    rf"(?i)<(?:java|jdk)[.-]?(?:version|release)>\s*{JAVA}\s*<",
    rf"<requireJavaVersion>\s*<version>\s*\[?{JAVA}",
)
GRADLE_JAVA = (
    r"(?:Compatibility|release|jvmTarget)\W+(?:set\W+)?"
    rf"(?:JavaVersion\.VERSION_|[\w.]*JVM_|JvmTarget\.fromTarget\W+)?{JAVA}"
)
GRADLE_TOOLCHAIN = r"(?:JavaLanguageVersion\.of|jvmToolchain)[ (\"']+(?:libs\.versions\.)?(\w+)"
# The latest Java that each series of Gradle runs on.
JAVA_FOR_GRADLE = {5: 11, 6: 11, 7: 17, 8: 21}
# Where buildSrc and its like keep the settings that modules share.
CONVENTIONS = ("*/src/main/*/*.gradle*", "*/*/src/main/*/*.gradle*")
MAVEN_ARTIFACT = r"(?s)<(?:dependency|plugin|parent)>(.*?)</(?:dependency|plugin|parent)>"
GRADLE_REQUIREMENTS = (
    r"""["']([\w.-]+:[\w.-]+(?::[^"'\s]+)?)["']""",
    r"""\bkotlin\(["'][^)\n]*\)(?: *\.?version\b[^;}\n]*[^;}\s])?""",
    r"""\bid[ (]+["'][\w.-]+["']\)? *\.?version\b[^;}\n]*[^;}\s]""",
    r"\blibs\.[\w.]+",  # an entry of a catalog is fetched only once it is used
    r"""(?<![\w.-])(?!version\b)[\w.-]+ *= *["']?\d+\.\d[\w.+-]*["']?""",  # a version that is kept in a variable
)
CATALOG_ENTRY = r"(?m)^[ \t]*([^#\s].*)"


def read(folder: Folder) -> Part | None:
    if folder.has("pom.xml"):
        return read_maven(folder)
    return read_gradle(folder) if folder.names(*GRADLE_FILES) else None


def read_maven(folder: Folder) -> Part:
    text = re.sub(r"(?s)<!--.*?-->", "", "".join(map(folder.text, files_beneath(folder, "pom.xml"))))
    folder.use(".mvn/maven.config", ".mvn/jvm.config", ".mvn/extensions.xml")
    # A profile often compiles a little for a later Java, if that is the one in use.
    always = re.sub(r"(?s)<profiles>.*?</profiles>", "", text)
    java = java_for(folder, [int(found) for pattern in MAVEN_JAVA for found in re.findall(pattern, always)])
    wrapped = re.search(r"apache-maven-(\d+)\.", folder.text(".mvn/wrapper/maven-wrapper.properties"))
    properties = dict(re.findall(r"<([\w.-]+)>([^<]*)</\1>", text))
    artifacts = (re.findall("<(?:groupId|artifactId|version)>([^<]*)", one) for one in re.findall(MAVEN_ARTIFACT, text))
    return Part(
        summary=f"Java {java}; Maven's dependencies, from pom.xml",
        tools=[java_tool(java), Tool("maven", f"{wrapped[1] if wrapped else 3}.*", "mvn --version")],
        install=[preparing(folder, "maven")],
        requirements=[re.sub(r"\$\{(.*?)\}", lambda m: properties.get(m[1], m[0]), ":".join(one)) for one in artifacts],
        check=testing(folder, "maven"),
    )


def read_gradle(folder: Folder) -> Part | None:
    conventions = [path for pattern in CONVENTIONS for path in folder.matching(pattern)][:MAX_BUILD_FILES]
    paths = [*files_beneath(folder, *GRADLE_FILES), *conventions, "gradle.properties"]
    scripts = re.sub(r"(?m)^[ \t]*(//|#).*", "", "\n".join(map(folder.text, paths)))
    catalogs = "\n".join(map(folder.text, files_beneath(folder, "*.versions.toml")))
    text = f"{scripts}\n{catalogs}"
    if re.search(r"com\.android\.|\bandroid\s*\{", text):  # its SDK is in no package index
        return None
    folder.use("gradle.lockfile")
    wrapped = re.search(r"gradle-(\d+)\.\d", folder.text("gradle/wrapper/gradle-wrapper.properties"))
    series = int(wrapped[1]) if wrapped else 8
    if toolchains := toolchains_in(text):
        java = max(toolchains)  # Gradle accepts no other, and there is only one Java, so Gradle must run on it too
        series = gradle_for(java, series)
    else:
        java = min(java_for(folder, list(map(int, re.findall(GRADLE_JAVA, text)))), JAVA_FOR_GRADLE.get(series, 99))
    is_debians = series == 4  # conda-forge starts at 5
    return Part(
        summary=f"Java {USUAL_JAVA if is_debians else java} and Gradle {series}; the dependencies in its build files",
        tools=[] if is_debians else [java_tool(java), Tool("gradle", f"{series}.*", "gradle --version")],
        packages=["default-jdk-headless", "gradle"] if is_debians else [],
        install=[preparing(folder, "gradle")],
        requirements=[
            *(found for pattern in GRADLE_REQUIREMENTS for found in re.findall(pattern, scripts)),
            *re.findall(CATALOG_ENTRY, catalogs),
        ],
        check=testing(folder, "gradle"),
        unchecked=other_platforms(folder, scripts) if re.search("(?i)multiplatform", text) else None,
    )


def other_platforms(folder: Folder, scripts: str) -> Check | None:
    """Of Kotlin Multiplatform's source sets, only those for the JVM are built."""
    built = ("common", "jvm", *re.findall(r"""\bjvm\(["'](\w+)""", scripts))
    sets = (path for depth in range(4) for path in folder.matching("*/" * depth + "src/*Main"))
    others = [folder.locate(path) for path in sets if not path.rpartition("/")[2].startswith(built)]
    return failing_for(others, f"Only the JVM target of {folder.path or 'this project'} is tested.")


def toolchains_in(text: str) -> list[int]:
    """Each is a number, or the name of a variable or of a catalog's version."""
    numbers = dict(re.findall(r"""(?m)\b(\w+) *= *["']?(\d+)["']? *$""", text))
    named = (numbers.get(word, word) for word in re.findall(GRADLE_TOOLCHAIN, text))
    return [int(word) for word in named if word.isdecimal()]


def gradle_for(java: int, wanted: int) -> int:
    """The nearest series that runs on this Java."""
    if java < 17:
        return min(wanted, 8)
    return max(wanted, 7 if java < 18 else 8 if java < 24 else 9)


def java_for(folder: Folder, targets: list[int]) -> int:
    """The project's own choice, or else the usual one if that can compile for its targets."""
    pins = [
        folder.text(".java-version"),
        tool_version(folder, "java"),
        *re.findall("java=.*", folder.text(".sdkmanrc")),
    ]
    if pinned := re.search(rf"(?<![a-z\d]){JAVA}", " ".join(pins)):
        least = int(pinned[1])
    else:
        usual = no_newer_than_tested(folder, "java", USUAL_JAVA, LONG_TERM_JAVAS[0])
        least = 8 if min(targets, default=8) < 7 and max(targets) <= 8 else max([usual, *targets])
    return next((java for java in LONG_TERM_JAVAS if java >= least), least)


def java_tool(java: int) -> Tool:
    return Tool("openjdk", f"{java}.*", r"javac -version 2>&1 | sed 's/ 1\./ /'")


JVM = Ecosystem(manifests=("pom.xml", *GRADLE_FILES), read=read)
