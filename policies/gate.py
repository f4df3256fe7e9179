"""Faults in the paths and links that come back from a sandbox, whatever the policy says."""

import re
import unicodedata
from collections.abc import Callable

MAX_PATH_BYTES = 1023  # The lowest limit among hosts is macOS's.
MAX_NAME_BYTES = 255
MAX_LINKS_FOLLOWED = 32

_IGNORED_BY_HFS = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])
# NTFS drops trailing dots and spaces, knows short names, and reads what follows a colon as a stream.
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.DOTALL)
_GIT_MODULES = re.compile(r"(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*(:.*)?", re.DOTALL)
_DRIVE = re.compile(r"[A-Za-z]:(/|$)")


def fold(name: str) -> str:
    """The key under which names collide on a case-insensitive, normalising file system."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.translate(_IGNORED_BY_HFS)).casefold())


def path_fault(path: str) -> str | None:
    """Why a path cannot be a file of the repository, if it cannot."""
    if fault := _text_fault(path):
        return f"the path {fault}"
    for name in path.split("/"):
        if len(name.encode(errors="surrogateescape")) > MAX_NAME_BYTES:
            return f"the path has a name longer than {MAX_NAME_BYTES} bytes"
    # A backslash is legal in a name, but Windows reads it as a separator.
    for name in re.split(r"[/\\]", fold(path)):
        if not name:
            return "the path has an empty part"
        if name.rstrip(" ") in (".", ".."):
            return f"the path has a '{name}' part"
        if _GIT_FOLDER.fullmatch(name):
            return "the path names .git"
    return None


def link_fault(path: str, target: str, read_link: Callable[[str], str | None]) -> str | None:
    """Why a symlink at `path` may not point at `target`, if it may not.

    `read_link` gives the target of any other path in the tree, or None where that is no link. It should look names
    up by `fold`, as the host may. A changed link can redirect others, so check those again too.
    """
    *folder, name = path.split("/")
    if _GIT_MODULES.fullmatch(fold(name)):
        return "git does not accept a link named .gitmodules"
    reached: list[str] = []
    ahead = [name, *reversed(folder)]
    followed = 0
    while ahead:
        part = ahead.pop()
        if part in ("", "."):
            continue
        if part == "..":
            if not reached:
                return "the link leaves the repository"
            reached.pop()
            continue
        if _GIT_FOLDER.fullmatch(fold(part)):
            return "the link leads into .git"
        here = "/".join([*reached, part])
        onward = target if fold(here) == fold(path) else read_link(here)
        if onward is None:
            reached.append(part)
            continue
        followed += 1
        if followed > MAX_LINKS_FOLLOWED:
            return "the link is part of a loop"
        if fault := _text_fault(onward):
            return f"the link leads to a path that {fault}"
        if "\\" in onward:
            return "the link leads to a path with a backslash"
        ahead.extend(reversed(onward.split("/")))
    return None


def _text_fault(path: str) -> str | None:
    if not path:
        return "is empty"
    if "\0" in path:
        return "holds a NUL character"
    if path[0] in "/\\" or _DRIVE.match(path.replace("\\", "/")):
        return "is absolute"
    try:
        size = len(path.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        return "is not valid text"
    return f"is longer than {MAX_PATH_BYTES} bytes" if size > MAX_PATH_BYTES else None
