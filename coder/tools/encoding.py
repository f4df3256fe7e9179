"""A file's bytes as text that encodes back to exactly those bytes."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

from coder.tools.base import ToolError

SAMPLE = 100_000
# UTF-32's mark begins with UTF-16's.
MARKS = {"\ufeff".encode(codec): codec for codec in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}
DECLARATION = re.compile(rb"""(?:.*\n)??[ \t]*(?:#|<\?xml|/[/*]).*?coding[:=][ \t]*["']?([-\w.]+)""")
# Those that keep no state between characters, so that a change in one place alters no byte elsewhere.
DECLARABLE = re.compile(r"iso8859-\d+|cp(125\d|9\d\d|437|8[56]\d)|koi8-.|gb\w+|big5\w*|shift_jis|euc_(jp|kr)|utf-8")
STRAY = re.compile("[\udc80-\udcff]")
# A lone character that touches a word is more likely two accented letters, as in "Größe".
WIDE_RUN = re.compile(r"[^\0-\x7f]{2,}|(?<![A-Za-z])[^\0-\x7f](?![A-Za-z])")
MIN_EVERYDAY_SHARE = 0.3


class WideEncoding(NamedTuple):
    codec: str
    everyday: bytes  # matches the codes of its punctuation and most used characters
    shortest_run: int


WIDE_ENCODINGS = (
    WideEncoding("gbk", rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]", 1),
    WideEncoding("gb18030", rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]", 1),
    WideEncoding("cp932", rb"[\x81-\x83\x88-\x98].", 2),
    WideEncoding("big5", rb"[\xa1\xa4-\xc6].", 2),
)


class TextFile(NamedTuple):
    """In UTF-8, each byte that belongs to no character is a lone surrogate in `text`."""

    text: str = ""
    codec: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, "surrogateescape" if self.codec == "utf-8" else "strict")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"Nothing was written: the file is in {self.codec}, which has no {text[error.start]!r}. "
                "Use an escape sequence, or convert the file with `run` first."
            ) from error


def decode(data: bytes) -> TextFile | None:
    """None for a binary file."""
    mark = next((mark for mark in MARKS if data.startswith(mark)), b"")
    if MARKS.get(mark, "utf-8") != "utf-8":
        text = _exactly(data[len(mark) :], MARKS[mark])
        return None if text is None or "\0" in text[:8000] else TextFile(text, MARKS[mark], mark)
    if b"\0" in data[:8000]:
        return None
    as_utf8 = TextFile(data[len(mark) :].decode(errors="surrogateescape"), "utf-8", mark)
    declared = _declared(data)
    if mark or declared == "utf-8" or _is_mostly_utf8(as_utf8.text):
        return as_utf8
    if declared and (text := _exactly(data, declared)) is not None:
        return TextFile(text, declared)
    return as_utf8 if data.isascii() else _guess(data)


def _exactly(data: bytes, codec: str) -> str | None:
    with suppress(UnicodeError):
        if (text := data.decode(codec)).encode(codec) == data:
            return text
    return None


def _declared(data: bytes) -> str | None:
    if found := DECLARATION.match(data[:300]):
        with suppress(LookupError):
            name = codecs.lookup(found[1].decode()).name
            return name if DECLARABLE.fullmatch(name) else None
    return None


def _is_mostly_utf8(text: str) -> bool:
    """Not plain ASCII, which fits any encoding."""
    if text.isascii():
        return False
    sample = re.sub(r"[\0-\x7f]+", "", text)[:SAMPLE]
    return 2 * len(STRAY.findall(sample)) <= len(sample)


def _guess(data: bytes) -> TextFile:
    best, best_share = None, MIN_EVERYDAY_SHARE
    for encoding in WIDE_ENCODINGS:
        if (text := _exactly(data, encoding.codec)) and (share := _everyday_share(text, encoding)) > best_share:
            best, best_share = TextFile(text, encoding.codec), share
    if best:
        return best
    if re.search(rb"[\x80-\x9f]", data) and (text := _exactly(data, "cp1252")):
        return TextFile(text, "cp1252")
    return TextFile(data.decode("latin-1"), "latin-1")


def _everyday_share(text: str, encoding: WideEncoding) -> float:
    first = re.search(r"[^\0-\x7f]", text)
    sample = text[max(first.start() - 1, 0) if first else 0 :][:SAMPLE]
    runs = "".join(run for run in WIDE_RUN.findall(sample) if len(run) >= encoding.shortest_run)
    everyday = sum(bool(re.match(encoding.everyday, character.encode(encoding.codec))) for character in runs)
    return everyday / max(1, len(sample) - len(sample.encode("ascii", "ignore")))
