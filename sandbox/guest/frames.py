"""The stream's unit: two lengths, a JSON header and a binary body. Both ends use this module."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable

TYPE_CHECKING = False  # importing typing would add to every sandbox's start
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Send = Callable[[Header, bytes], None]

LENGTHS = struct.Struct("!II")
MAX_HEADER = 4 << 20
MAX_BODY = 32 << 20


class FrameError(Exception):
    """Something is not a frame, or not one that is allowed now."""


def encode(header: Header, body: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    if len(text) > MAX_HEADER or len(body) > MAX_BODY:
        raise FrameError("It is too large to cross the sandbox's stream")
    return b"".join((LENGTHS.pack(len(text), len(body)), text, body))


def decode(read: Callable[[int], bytes]) -> tuple[Header, bytes]:
    """Read one frame. `read` returns fewer bytes than asked only at the end, which raises EOFError."""

    def exactly(count: int) -> bytes:
        data = read(count) if count else b""
        if len(data) < count:
            raise EOFError("the stream ended")
        return data

    header_size, body_size = LENGTHS.unpack(exactly(LENGTHS.size))
    if header_size > MAX_HEADER or body_size > MAX_BODY:
        raise FrameError("a frame is over the size limit")
    try:
        header = json.loads(exactly(header_size))
    except (ValueError, RecursionError) as error:
        raise FrameError("a frame's header is not JSON") from error
    if not isinstance(header, dict) or not isinstance(header.get("op"), str):
        raise FrameError("a frame names no operation")
    return header, exactly(body_size)
