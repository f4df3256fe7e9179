"""The only form in which files enter or leave a sandbox, and their spelling as a tar archive."""

import io
import posixpath
import stat
import tarfile
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sandbox.guest.layout import ABSENT, FOLDER, LINK, USER_ID


class FileRecord(NamedTuple):
    """A path's whole state. The mode is git's, or ABSENT for a removed file or folder. A FOLDER is empty."""

    path: str
    mode: int
    data: bytes = b""


def archive(records: Iterable[FileRecord], mtime: int | None = None, *, layer: bool = False) -> Iterator[bytes]:
    """A tar stream owned by the sandbox user. In an overlay's `layer`, removals and folders hide what is beneath."""
    buffer = io.BytesIO()
    folders = {""}
    # Just in the past: git rereads every file that is as new as its index.
    mtime = int(time.time()) - 2 if mtime is None else mtime

    def add(path: str, mode: int, data: bytes, opaque: bool = False) -> None:
        if (parent := posixpath.dirname(path)) not in folders:
            add(parent, FOLDER, b"")
        entry = tarfile.TarInfo(path)
        entry.uid, entry.gid, entry.mtime, entry.mode = USER_ID, USER_ID, mtime, stat.S_IMODE(mode)
        if mode == FOLDER:
            folders.add(path)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        elif mode == ABSENT:
            entry.type = tarfile.CHRTYPE
        elif mode == LINK:
            entry.type, entry.linkname = tarfile.SYMTYPE, data.decode(errors="surrogateescape")
        else:
            entry.size = len(data)
        if opaque:
            entry.pax_headers = {"SCHILY.xattr.trusted.overlay.opaque": "y"}
        tar.addfile(entry, io.BytesIO(data))

    with tarfile.open(fileobj=buffer, mode="w|", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar:
        for record in records:
            add(*record, opaque=layer and record.mode == FOLDER)
            if buffer.tell() >= 1 << 20:
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
    yield buffer.getvalue()
