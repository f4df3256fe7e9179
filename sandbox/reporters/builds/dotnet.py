""".NET. The first argument names the solution or project. Tests run on VSTest or on Microsoft.Testing.Platform."""

import argparse
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

from . import results as read
from .copy import CACHE, Copy, Failed
from .results import Results

PACKAGES, SETTINGS = Path.home() / ".nuget/packages", Path.home() / ".nuget/NuGet/NuGet.Config"
WORK = CACHE / "dotnet"  # outside the copy, where no committed report can be
# Only a project knows which runner it has, and each runner refuses or ignores the other's options. So MSBuild imports
# this into every project. Each one that is tested makes a folder first, which shows if its report is missing.
TARGETS = r"""<Project>
  <!-- The SDK has one runtime. Of several frameworks, test the one asked for, or else the last that can run here. -->
  <PropertyGroup Condition="'$(TargetFramework)' == ''">
    <CoderTested>$([System.Text.RegularExpressions.Regex]::Match($(TargetFrameworks), '.*\b(net\d+\.0)\b(?!-)')
      .Groups[1].Value)</CoderTested>
    <CoderTested Condition="'$(CoderFramework)' != '' and $([System.Text.RegularExpressions.Regex]::IsMatch(
      $(TargetFrameworks), '\b$(CoderFramework)\b(?!-)'))">$(CoderFramework)</CoderTested>
    <TargetFrameworks Condition="'$(CoderTested)' != ''">$(CoderTested)</TargetFrameworks>
  </PropertyGroup>
  <Target Name="CoderFolder">
    <PropertyGroup>
      <CoderBuild>$(TargetFramework)-$([MSBuild]::StableStringHash($(MSBuildProjectFullPath)))</CoderBuild>
      <CoderFolder>$(MSBuildThisFileDirectory)results/$(MSBuildProjectName)/$(CoderBuild)</CoderFolder>
      <CoderReport Condition="Exists('$(TargetDir)xunit.v3.core.dll')">--report-xunit-trx</CoderReport>
      <CoderReport Condition="Exists('$(TargetDir)Microsoft.Testing.Extensions.TrxReport.dll')"
        >--report-trx</CoderReport>
      <CoderOptions>$(CoderReport) --results-directory "$(CoderFolder)"</CoderOptions>
    </PropertyGroup>
    <MakeDir Directories="$(CoderFolder)" />
  </Target>
  <Target Name="CoderVSTest" BeforeTargets="VSTest" DependsOnTargets="CoderFolder" Condition="'$(TargetPath)' != ''
    and '$(IsTestProject)' == 'true' and '$(TestingPlatformDotnetTestSupport)' != 'true'">
    <PropertyGroup>
      <VSTestLogger>trx</VSTestLogger>
      <VSTestResultsDirectory>$(CoderFolder)</VSTestResultsDirectory>
      <VSTestCLIRunSettings>xUnit.StopOnFail=false;NUnit.StopOnError=false</VSTestCLIRunSettings>
    </PropertyGroup>
  </Target>
  <Target Name="CoderPlatformThroughVSTest" BeforeTargets="InvokeTestingPlatform" DependsOnTargets="CoderFolder">
    <PropertyGroup>
      <TestingPlatformCommandLineArguments
        >$(TestingPlatformCommandLineArguments) $(CoderOptions)</TestingPlatformCommandLineArguments>
    </PropertyGroup>
  </Target>
  <Target Name="CoderPlatform" AfterTargets="ComputeRunArguments" DependsOnTargets="CoderFolder"
    Condition="'$(IsTestingPlatformApplication)' == 'true'">
    <PropertyGroup>
      <RunArguments>$(RunArguments) $(CoderOptions)</RunArguments>
    </PropertyGroup>
  </Target>
</Project>
"""
IMPORTS = ("CustomAfterMicrosoftCommonTargets", "CustomAfterMicrosoftCommonCrossTargetingTargets")
ENDED_EARLY = re.compile("test run was aborted|Catastrophic failure|An exception occurred while invoking executor")
NO_REPORT = "it crashed, or it runs on Microsoft.Testing.Platform and needs Microsoft.Testing.Extensions.TrxReport"


class Dotnet:
    def __init__(self, copy: Copy, arguments: list[str]) -> None:
        parser = argparse.ArgumentParser("coder-test dotnet", add_help=False, allow_abbrev=False)
        parser.add_argument("--framework", default="")  # a solution's other projects may not have it
        parser.add_argument("--filter")
        self.copy = copy
        self.options, self.arguments = parser.parse_known_args(arguments)
        self.entry = [word for word in self.arguments[:1] if not word.startswith("-")]
        copy.env |= {
            # No build server may outlive the copy that it was started in.
            "MSBUILDDISABLENODEREUSE": "1",
            "UseSharedCompilation": "false",
            "NuGetAudit": "false",
            "NUGET_PACKAGES": str(PACKAGES),  # a nuget.config may name a folder in the copy, which does not last
            "DOTNET_CLI_UI_LANGUAGE": "en",
        }
        self.pins = next(self._in_and_above("global.json"), None)

    def prepare(self) -> Failed | None:
        self._allow_the_installed_sdk()
        mirrors = json.loads(self.copy.env.get("CODER_NUGET_SOURCES", "{}"))
        for file in self._in_and_above("[Nn]u[Gg]et.[Cc]onfig") if mirrors else ():
            use_services(file, mirrors)
        with as_the_users_sources(mirrors) if mirrors else nullcontext():
            self.copy.must("dotnet", "restore", *self.entry)
        return None

    def test(self, results: Results) -> int:
        shutil.rmtree(WORK, ignore_errors=True)
        PACKAGES.mkdir(parents=True, exist_ok=True)
        write_sources(offline := WORK / "offline.config", {})
        (targets := WORK / "tests.targets").write_text(TARGETS)
        self._allow_the_installed_sdk()
        self.copy.must("dotnet", "restore", *self.entry, f"--configfile={offline}", f"--source={PACKAGES}")
        self.copy.must("dotnet", "build", "--no-restore", *self.arguments)
        options = [*(f"-p:{name}={targets}" for name in IMPORTS), f"-p:CoderFramework={self.options.framework}"]
        options += ["--filter", self.options.filter] if self.options.filter else []
        ran = self.copy.run("dotnet", "test", *self._entry_option(), *self.arguments, "--no-build", *options)
        for folder in sorted(WORK.glob("results/*/*")):
            read_project(folder, results)
        if not (results.cases or results.stopped):  # VSTest exits with 0 even if it has no adapter
            results.stopped = "`dotnet test` found no tests"
        if results.stopped:
            print(f"coder-test: {results.stopped}")
        return ran.code

    def _in_and_above(self, pattern: str) -> Iterator[Path]:
        for folder in (self.copy.folder, *self.copy.folder.parents):
            if folder.is_relative_to(self.copy.root):
                yield from sorted(folder.glob(pattern))

    def _allow_the_installed_sdk(self) -> None:
        """conda-forge has few of the releases that global.json can name, so any of the same major version serves."""
        if not self.pins or not self.copy.run("dotnet", "--version", quiet=True).code:
            return
        installed = re.findall(r"(?m)^((\d+)\.\S+) \[", self.copy.run("dotnet", "--list-sdks", quiet=True).output)
        text = self.pins.read_text(errors="replace")
        pinned = re.search(r'"version"\s*:\s*"((\d+)\.\d+\.\d+[^"]*)"', text)
        if pinned and (serving := [version for version, major in installed if major == pinned[2]]):
            print(f"coder-test: global.json asks for SDK {pinned[1]}; using {serving[-1]}", flush=True)
            replace(self.pins, text[: pinned.start(1)] + serving[-1] + text[pinned.end(1) :])

    def _entry_option(self) -> list[str]:
        """Where global.json chooses Microsoft.Testing.Platform, `dotnet test` takes no bare path from SDK 10 on."""
        if not (self.entry and self.pins and '"runner"' in self.pins.read_text(errors="replace")):
            return []
        if "--solution" not in self.copy.run("dotnet", "test", "--help", quiet=True).output:
            return []
        return ["--project" if self.entry[0].endswith("proj") else "--solution"]


def read_project(folder: Path, results: Results) -> None:
    """A failing test in one project must not explain away the exit code of another."""
    project, files = folder.parent.name, sorted(folder.glob("*.trx"))
    if not files:
        results.stopped = f"{project} wrote no report: {NO_REPORT}"
    for file in files:
        (found := Results()).read(read.trx(file, project))
        results.cases += found.cases
        if problem := found.stopped or problem_of_the_run(file, found):
            results.stopped = f"{project}: {problem}"


def problem_of_the_run(file: Path, found: Results) -> str:
    run = ElementTree.parse(file)
    errors = [error.text or "" for error in run.iterfind("{*}ResultSummary//{*}RunInfo[@outcome='Error']/{*}Text")]
    if fatal := next(filter(ENDED_EARLY.search, errors), ""):
        return fatal
    if run.find("{*}ResultSummary[@outcome='Completed']") is None and not found.has_failure:
        return next(iter(errors), "it failed, and not through a test")
    return ""


@contextmanager
def as_the_users_sources(sources: dict[str, str]) -> Iterator[None]:
    """A project's nuget.config then adds to them or clears them, as it does outside. `--source` would overrule it."""
    earlier = SETTINGS.read_bytes() if SETTINGS.exists() else None
    write_sources(SETTINGS, sources)
    try:
        yield
    finally:
        SETTINGS.unlink()
        if earlier:
            SETTINGS.write_bytes(earlier)


def write_sources(file: Path, sources: dict[str, str]) -> None:
    settings = ElementTree.fromstring("<configuration><packageSources><clear/></packageSources></configuration>")
    for name, address in sources.items():
        set_address(ElementTree.SubElement(settings[0], "add", key=name), address)
    file.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(settings).write(file)


def use_services(file: Path, mirrors: dict[str, str]) -> None:
    """A source that the project also names would be asked directly, and so without its login."""
    try:
        settings = ElementTree.parse(file).getroot()
    except ElementTree.ParseError:
        return  # NuGet says where
    for source in settings.iterfind("packageSources/add"):
        mirror = urlsplit(mirrors.get(source.get("key", ""), ""))
        if mirror.hostname == "127.0.0.1" and source.get("value", "").endswith(mirror.path):
            set_address(source, mirror.geturl())
    replace(file, ElementTree.tostring(settings, "unicode"))


def set_address(source: ElementTree.Element, address: str) -> None:
    """From SDK 9 on NuGet refuses plain HTTP, which is how a service with a login is reached."""
    source.set("value", address)
    if address.startswith("http://"):
        source.set("allowInsecureConnections", "true")


def replace(file: Path, text: str) -> None:
    file.unlink()  # it may be a link that leads out of the copy
    file.write_text(text)
