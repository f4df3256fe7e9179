""".NET: NuGet's packages are restored into the sandbox user's home."""

import re
import shlex
from pathlib import PurePosixPath

from coder.workspace.setup.built import files_beneath, preparing, testing
from coder.workspace.setup.ecosystem import Ecosystem, Part, Tool
from coder.workspace.setup.files import Folder

SOLUTIONS = ("*.sln", "*.slnx")
PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")
SHARED = ("Directory.*.props", "Directory.*.targets", "packages.lock.json", "[Nn]u[Gg]et.[Cc]onfig")
USUAL_SDK = 8
FRAMEWORKS = r"<TargetFrameworks?\b[^>]*>([^<]*)"
TEST_PROJECT = re.compile(
    r'(?i)Microsoft\.NET\.Test\.Sdk|<IsTestProject>true|MSTest\.Sdk|Include="(xunit|nunit|mstest|tunit)'
)


def read(folder: Folder) -> Part | None:
    # Visual Studio keeps C++ in solutions too.
    if not (folder.names(*SOLUTIONS, *PROJECTS) and (projects := files_beneath(folder, *PROJECTS, depth=3))):
        return None
    entries = folder.use(*entries_of(folder, projects))
    # MSBuild, NuGet and the SDK all look for their settings in the folders above too.
    above = ["../" * level for level in range(1, len(PurePosixPath(folder.path).parts) + 1)]
    inherited = [prefix + name for prefix in above for name in (folder / prefix).names(*SHARED)]
    own = [folder.text(path) for path in (*projects, *files_beneath(folder, *SHARED))]
    texts = [*own, *map(folder.text, inherited)]
    tests = list(filter(TEST_PROJECT.search, own))
    settings = next(filter(None, (folder.text(f"{prefix}global.json") for prefix in ("", *above))), "")
    pinned = re.search(r'"version"\s*:\s*"(\d+)\.', settings)
    targets = [int(major) for text in texts for major in re.findall(r"\bnet(\d+)\.\d", frameworks(text))]
    if pinned and not re.search('(?i)"(latest)?major"', settings):
        sdk = int(pinned[1])
    else:
        sdk = max([*targets, int(pinned[1]) if pinned else USUAL_SDK])
    # The SDK brings one runtime, so of several frameworks only the latest can be tested.
    listed = [re.findall(r"\bnet(\d+)\.0\b(?!-)", frameworks(text)) for text in tests if "<TargetFrameworks" in text]
    shared = set.intersection(*map(set, listed)) if listed else set()
    options = ["--framework", f"net{max(shared, key=int)}.0"] if shared else []
    command = " && ".join(shlex.join(["coder-test", "dotnet", f"./{entry}", *options]) for entry in entries)
    return Part(
        summary=f".NET {sdk}; NuGet's packages for {', '.join(entries)}",
        tools=[Tool("dotnet", f"{sdk}.*", "dotnet --version")],
        # Only `dotnet` itself finds conda-forge's ICU. A built program, as newer test projects are, aborts without one.
        packages=["libicu-dev"],
        install=[preparing(folder, "dotnet", f"./{entry}") for entry in entries],
        requirements=[
            " ".join(re.findall(r'"([^"]*)"', attributes))
            for text in texts
            for attributes in re.findall(r"<Package(?:Reference|Version)\s([^>]*)", text)
        ],
        check=testing(folder, "dotnet")._replace(command=folder.inside(command)) if tests else None,
        members=[folder.locate(f"{path}/..") for path in projects],
    )


def entries_of(folder: Folder, projects: list[str]) -> list[str]:
    """What `dotnet test` must be given to reach the tests: one solution, or else each test project."""
    tests = [path for path in projects if TEST_PROJECT.search(folder.peek(path))]
    # Beside App.sln there may be App.Samples.sln.
    solutions = sorted(folder.names(*SOLUTIONS), key=len)
    for solution in solutions:
        if any(PurePosixPath(path).name in folder.peek(solution) for path in tests):
            return [solution]
    return solutions[:1] or tests or [min(folder.names(*PROJECTS), key=len)]


def frameworks(project: str) -> str:
    return ";".join(re.findall(FRAMEWORKS, project))


DOTNET = Ecosystem(
    manifests=(*SOLUTIONS, *PROJECTS),
    read=read,
    env={
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_NOLOGO": "1",
        "DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK": "1",  # it fails with a warning that says to use the network
        "DOTNET_ROLL_FORWARD": "Major",
        "DOTNET_EnableWriteXorExecute": "0",  # it maps a file far larger than a sandbox may write
        "NuGetAudit": "false",  # it needs the network, and its warning is an error in a strict project
    },
)
