"""A starting point for the base image where no registry answers, made from a Debian-family host's apt sources.

Nothing here needs root or changes the host: apt only downloads, into a private folder.
"""

from __future__ import annotations

import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import docker
from docker.errors import APIError

from sandbox.errors import SandboxError

_SEED_LABEL = "dev.coder.kind=seed"
_ESSENTIAL = ("?essential", "apt", "mawk")
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_DEBIAN_ARCHITECTURES = {"386": "i386", "arm": "armhf", "ppc64le": "ppc64el"}

# The host's hooks would act on the host, and its extra indexes (icons, file lists) are large.
_APT_CONFIG = """
#clear APT::Update;
#clear AptCli::Hooks;
#clear APT::Architectures;
#clear Acquire::IndexTargets;
Acquire::IndexTargets::deb::Packages {{
  MetaKey "$(COMPONENT)/binary-$(ARCHITECTURE)/Packages";
  flatMetaKey "Packages";
  ShortDescription "Packages";
  Description "$(RELEASE)/$(COMPONENT) Packages";
  flatDescription "$(RELEASE) Packages";
  Optional "0";
}};
Acquire::Retries "2";
APT::Architecture "{architecture}";
APT::Architectures {{ "{architecture}"; }};
APT::Install-Recommends "false";
APT::Install-Suggests "false";
Debug::NoLocking "true";
Dir::State "{folder}";
Dir::State::lists "{folder}/lists";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
Dir::Cache::archives "{folder}/archives";
Dir::Cache::pkgcache "{folder}/pkgcache.bin";
Dir::Cache::srcpkgcache "";
Dir::Etc::preferences "{folder}/preferences";
Dir::Log "{folder}";
"""


@dataclass(frozen=True)
class Index:
    """One list of packages that the host's sources offer."""

    uri: str
    suite: str
    component: str
    origin: str
    size: int
    defined_in: Path


class PrivateApt:
    """The host's apt with its state in `folder`, where it believes that nothing is installed."""

    def __init__(self, folder: Path, architecture: str) -> None:
        self._folder = folder
        folder.chmod(0o755)  # Run by root, apt downloads as an unprivileged user.
        for name in ("lists", "archives"):
            (folder / name / "partial").mkdir(parents=True)
        (folder / "status").touch()
        (folder / "apt.conf").write_text(_APT_CONFIG.format(folder=folder, architecture=architecture))

    def update(self) -> list[Index]:
        """Fetch the package lists, and return the distribution's own. Downloads then use only those."""
        # One broken third-party source fails the command, but does not matter.
        complaints = self._run("update").stderr
        indexes = _parse_indexes(self._run("indextargets").stdout)
        if not indexes:
            raise _apt_failure("fetch any package list", complaints)
        distribution = max(indexes, key=lambda index: index.size).origin
        others = {index.origin for index in indexes} - {distribution, ""}
        pins = [f"Package: *\nPin: release o={origin}\nPin-Priority: -1\n" for origin in sorted(others)]
        with suppress(OSError):
            pins.append(Path("/etc/apt/preferences").read_text())
        (self._folder / "preferences").write_text("\n".join(pins))
        return [index for index in indexes if index.origin == distribution]

    def download(self, packages: Sequence[str]) -> set[Path]:
        """Fetch the packages and their dependencies. Returns every file downloaded so far."""
        result = self._run("install", "--download-only", "--yes", *packages)
        if result.returncode:
            raise _apt_failure("download the packages", result.stderr)
        return set((self._folder / "archives").glob("*.deb"))

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["apt-get", "--quiet", "--config-file", str(self._folder / "apt.conf"), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},
        )


def host_is_debian_family() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    family = {release["ID"], *release.get("ID_LIKE", "").split()}
    return bool(family & {"debian", "ubuntu"} and shutil.which("apt-get") and shutil.which("dpkg-deb"))


def engine_architecture(api: docker.APIClient) -> str:
    """Debian's name for the engine's architecture, which a remote engine need not share with the host."""
    name: str = api.version()["Arch"]
    return _DEBIAN_ARCHITECTURES.get(name, name)


@contextmanager
def seed_image(api: docker.APIClient, packages: Sequence[str], progress: Callable[[str], None]) -> Iterator[str]:
    """An untagged image for scripts/install_from_seed.sh. It is removed unless an image was built on it."""
    with suppress(APIError):  # Left by builds that were killed.
        api.prune_images(filters={"label": _SEED_LABEL, "until": "1h"})
    with tempfile.TemporaryDirectory(prefix="coder-base-") as name:
        folder = Path(name)
        apt = PrivateApt(folder, engine_architecture(api))
        progress("Fetching the package lists")
        indexes = apt.update()
        progress("Downloading the essential packages")
        essential = apt.download(_ESSENTIAL)
        progress("Downloading Python, git and ripgrep")
        rest = apt.download([*_ESSENTIAL, *packages]) - essential
        progress(f"Unpacking {len(essential | rest)} packages")
        _write_seed(folder / "seed.tar", essential, rest, apt_settings(indexes))
        seed = _import(api, folder / "seed.tar")
    try:
        yield seed
    except BaseException:
        _discard(api, seed)
        raise


def apt_settings(indexes: Sequence[Index]) -> dict[str, bytes]:
    """Files for the image's /etc/apt: the same sources without their logins, and the public keys they may need."""
    lines = [
        f"deb {uri} {index.suite} {index.component}".rstrip() + "\n"
        for index in indexes
        if (uri := _shareable_uri(index.uri))
    ]
    files = {"sources.list": "".join(dict.fromkeys(lines)).encode()}
    for definition in {index.defined_in for index in indexes}:
        with suppress(OSError):
            files |= _signing_keys(definition)
    return files


def _signing_keys(definition: Path) -> dict[str, bytes]:
    """The public keys that the host trusts for these sources. A mirror may be signed by its owner."""
    named = re.findall(r"(?im)^[^#\n]*signed-by[=:] *(/[^\s,\]]+)", definition.read_text(errors="replace"))
    keyrings = [Path(name) for name in named] or Path("/etc/apt/trusted.gpg.d").glob("*.*")
    # apt tells the two formats apart by suffix, and ignores any other.
    return {
        f"trusted.gpg.d/host-{keyring.stem}.{'asc' if keyring.suffix == '.asc' else 'gpg'}": keyring.read_bytes()
        for keyring in keyrings
        if keyring.suffix in (".asc", ".gpg", ".pgp")
    }


def _shareable_uri(uri: str) -> str | None:
    """The address without login or query, or None if it means nothing inside a container."""
    parts = urlsplit(uri)
    if parts.scheme == "mirror+file":
        mirrors = re.findall(r"(?m)^https?://\S+", Path(parts.path.rstrip("/")).read_text())
        return _shareable_uri(mirrors[0]) if mirrors else None
    if parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _parse_indexes(listing: str) -> list[Index]:
    stanzas = [dict(re.findall(r"(?m)^([\w-]+): (.*)$", stanza)) for stanza in listing.split("\n\n")]
    return [
        Index(
            uri=fields["Repo-URI"],
            suite=fields["Release"],
            component=fields.get("Component", ""),
            origin=fields.get("Origin", ""),
            size=Path(fields["Filename"]).stat().st_size,
            defined_in=Path(fields["Sourcesentry"].rpartition(":")[0]),
        )
        for fields in stanzas
        if fields.get("Identifier") == "Packages"
    ]


def _apt_failure(action: str, complaints: str) -> SandboxError:
    without_logins = re.sub(r"://[^/\s]*@", "://", complaints).strip()
    return SandboxError(
        f"apt could not {action}:\n{without_logins[-1500:]}\nCheck that `apt-get update` works on this machine."
    )


def _write_seed(path: Path, essential: set[Path], rest: set[Path], settings: Mapping[str, bytes]) -> None:
    with tarfile.open(path, "w") as seed:
        for name in _MERGED_INTO_USR:
            folder, link = tarfile.TarInfo(f"usr/{name}"), tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            link.type, link.linkname = tarfile.SYMTYPE, folder.name
            seed.addfile(folder)
            seed.addfile(link)
        for package in sorted(essential):
            _add_contents(seed, package)
        for group, packages in (("essential", essential), ("rest", rest)):
            for package in sorted(packages):
                _add_file(seed, f"seed/{group}/{package.name}", package.read_bytes())
        for name, content in settings.items():
            _add_file(seed, f"seed/apt/{name}", content)


def _add_contents(seed: tarfile.TarFile, package: Path) -> None:
    """Copy a package's files from archive to archive, which keeps their owners and modes without being root."""
    unpacked = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], capture_output=True)
    if unpacked.returncode:
        raise SandboxError(f"Could not unpack {package.name}: {unpacked.stderr.decode(errors='replace').strip()}")
    present = set(seed.getnames())  # Packages share folders, and the engine refuses a path that comes twice.
    with tarfile.open(fileobj=io.BytesIO(unpacked.stdout)) as contents:
        for member in contents:
            name = member.name.removeprefix("./")
            member.name = _in_merged_usr(name)
            if name == "." or member.name in present or re.match(r"usr/share/(doc|info|locale|man)/", name):
                continue
            if member.islnk():
                member.linkname = _in_merged_usr(member.linkname.removeprefix("./"))
            # A link from /usr/bin/x to /bin/x, or back, would replace the file with a loop.
            if member.issym() and _in_merged_usr(member.linkname.lstrip("/")) == member.name:
                continue
            seed.addfile(member, contents.extractfile(member) if member.isfile() else None)
            present.add(member.name)


def _in_merged_usr(name: str) -> str:
    return f"usr/{name}" if name.partition("/")[0] in _MERGED_INTO_USR else name


def _add_file(seed: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    seed.addfile(member, io.BytesIO(content))


def _import(api: docker.APIClient, archive: Path) -> str:
    reply = api.import_image_from_file(str(archive), changes=[f"LABEL {_SEED_LABEL}"])
    outcome = json.loads(reply.strip().splitlines()[-1])
    if "error" in outcome:
        raise SandboxError(f"The engine refused the unpacked packages: {outcome['error']}. Check its free disk space.")
    return str(outcome["status"])


def _discard(api: docker.APIClient, seed: str) -> None:
    """The container of a cancelled build holds the image for a moment longer."""
    for _ in range(50):
        try:
            api.remove_image(seed)
            return
        except APIError as error:
            if error.status_code != 409:
                return
            time.sleep(0.1)
