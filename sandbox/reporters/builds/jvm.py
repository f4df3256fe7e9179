"""Maven and Gradle. Both are told to go on after a failing test, so an exit code other than 0 is the build's."""

import hashlib
import json
import os
import re
import struct
from base64 import b64decode
from pathlib import Path
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from ..report import HOOKS
from . import results as read
from .copy import Copy, Failed, Ran
from .results import Results

SETTINGS, TRUST_STORE = Path("/tmp/.coder/maven-settings.xml"), Path("/tmp/.coder/java-trust")
PASSWORD = "changeit"  # Java's own default; it protects nothing
NOT_COMPILED = re.compile("COMPILATION ERROR|Compilation (failed|failure|error)")
CUT_SHORT = re.compile("There was (a timeout|an error) .*in the fork")
BUILD_LOGIC = {"buildSrc", "build-logic"}


class Maven:
    REPORTS = "**/surefire-reports/TEST-*.xml"
    COMMAND = ("mvn", "--batch-mode", "--no-transfer-progress", "-Dmaven.test.failure.ignore=true")

    def __init__(self, copy: Copy, arguments: list[str]) -> None:
        self.copy, self.command = copy, (*self.COMMAND, f"-Dmaven.repo.local={Path.home()}/.m2/repository", *arguments)

    def prepare(self) -> Failed | None:
        """Surefire fetches its runner only as the tests start, so they are started and cut short."""
        use_the_network(self.copy.env)
        SETTINGS.write_text(maven_settings(self.copy.env))
        try:
            return fetch(self.copy, *self.command, "--global-settings", str(SETTINGS), "-Dsurefire.timeout=1", "test")
        finally:
            # Offline, Maven refuses a file that these say came from a mirror which it no longer knows.
            for note in Path.home().glob(".m2/repository/**/_remote.repositories"):
                note.unlink()

    def test(self, results: Results) -> int:
        self.copy.remove(self.REPORTS)
        output = self.copy.must(*self.command, "--offline", "-Dsurefire.skipAfterFailureCount=0", "test")
        for file in sorted(self.copy.folder.glob(self.REPORTS)):
            results.read(read.junit(file))
        if re.search("forked VM terminated without properly|There was a timeout", output):
            results.stopped = "the tests' process ended early"
        return 0


class Gradle:
    REPORTS = "**/test-results/**/TEST-*.xml"
    COMMAND = (
        *("gradle", "--no-daemon", "--no-build-cache", "--console=plain", "-I", f"{HOOKS}/builds/tests.gradle"),
        "-Dorg.gradle.configureondemand=false",  # or that script runs only after the tasks are chosen
    )

    def __init__(self, copy: Copy, arguments: list[str]) -> None:
        self.copy, self.command = copy, (*self.COMMAND, *(arguments or ["test"]))
        copy.env.setdefault("GRADLE_USER_HOME", f"{Path.home()}/.gradle")

    def prepare(self) -> Failed | None:
        use_the_network(self.copy.env)
        return fetch(self.copy, *self.command, "--continue", "-Pcoder.prepare")

    def test(self, results: Results) -> int:
        self.copy.remove(self.REPORTS)
        self.copy.must(*self.command, "--offline", "--rerun-tasks")
        for file in sorted(self.copy.folder.glob(self.REPORTS)):
            results.read(read.junit(file))
        return 0


def fetch(copy: Copy, *command: str) -> Failed | None:
    """Each step fetches its own needs, so a build that stops at its sources is run again with empty ones."""
    first = copy.run(*command)
    if reached_the_tests(first):
        return None
    copy.renew()
    empty_the_classes(copy.folder)
    if reached_the_tests(copy.run(*command, quiet=True)) or NOT_COMPILED.search(first.output):
        return Failed(command, first)
    raise Failed(command, first)


def reached_the_tests(ran: Ran) -> bool:
    """One module's tests may be cut short before another module fails to compile."""
    return not ran.code or bool(CUT_SHORT.search(ran.output) and not NOT_COMPILED.search(ran.output))


def empty_the_classes(folder: Path) -> None:
    """They keep their names, because nothing is fetched for tests unless a class looks like one."""
    for number, path in enumerate([*folder.rglob("*.java"), *folder.rglob("*.kt")]):
        if path.is_file() and not BUILD_LOGIC & set(path.relative_to(folder).parts):
            path.unlink()  # it may be a link out of the copy
            if path.stem.isidentifier() and path.stem[0].isupper():
                path.write_text(f"package empty{number};\nclass {path.stem} {{}}\n")  # valid in both languages


def use_the_network(env: dict[str, str]) -> None:
    """Java reads neither the usual variables for a proxy nor those for certificates."""
    options = [env.get("JAVA_TOOL_OPTIONS", "")]
    if (proxy := urlsplit(env.get("https_proxy", ""))).hostname:
        for scheme in ("http", "https"):
            options += [f"-D{scheme}.proxyHost={proxy.hostname}", f"-D{scheme}.proxyPort={proxy.port}"]
    if os.path.isfile(bundle := env.get("SSL_CERT_FILE", "")):
        TRUST_STORE.write_bytes(key_store(Path(bundle).read_text()))
        options += [f"-Djavax.net.ssl.trustStore={TRUST_STORE}", f"-Djavax.net.ssl.trustStorePassword={PASSWORD}"]
    env["JAVA_TOOL_OPTIONS"] = " ".join(options).strip()


def key_store(pem: str) -> bytes:
    """In the JKS format. keytool takes one certificate for each start of Java, and a bundle has over a hundred."""
    certificates = [b64decode(body) for body in re.findall("-----BEGIN CERTIFICATE-----([^-]+)", pem)]
    store = struct.pack("!III", 0xFEEDFEED, 2, len(certificates))
    for number, certificate in enumerate(certificates):
        # A trusted certificate: its tag, name, date, type and bytes.
        store += struct.pack("!IH6sQH5sI", 2, 6, b"%06d" % number, 0, 5, b"X.509", len(certificate)) + certificate
    return store + hashlib.sha1(PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + store).digest()


def maven_settings(env: dict[str, str]) -> str:
    """With the proxy, and the mirrors that the user's own settings name."""

    def element(tag: str, **fields: object) -> str:
        return f"<{tag}>{''.join(f'<{key}>{escape(str(value))}</{key}>' for key, value in fields.items())}</{tag}>"

    proxy = urlsplit(env.get("https_proxy", ""))
    proxies = [
        element("proxy", id=scheme, protocol=scheme, host=proxy.hostname, port=proxy.port, nonProxyHosts="127.0.0.1")
        for scheme in ("http", "https")
        if proxy.hostname
    ]
    named = json.loads(env.get("CODER_MAVEN_MIRRORS", "{}"))
    mirrors = [element("mirror", id=f"mirror{n}", mirrorOf=of, url=url) for n, (of, url) in enumerate(named.items())]
    return f"<settings><proxies>{''.join(proxies)}</proxies><mirrors>{''.join(mirrors)}</mirrors></settings>"
