"""What a tracker holds about an issue, made into one text of bounded size."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from coder.attachments.files import MAX_LOG_BYTES, new_file
from coder.attachments.images import IMAGE_ENDINGS, MAX_IMAGE_BYTES
from coder.core.attachments import NewFile
from coder.core.errors import UsageError
from coder.core.issue import MAX_BYTES, Issue, Pull
from coder.core.text import fenced
from coder.trackers.api import Api, TrackerError
from coder.trackers.cleaning import without_invisible
from coder.trackers.issue import slug

MAX_QUOTED = 64 << 10  # a longer text becomes a file in the sandbox
MAX_TEXTS = 5
MAX_IMAGES = 10
MAX_LISTED = 50
NOTE_ROOM = 200
TEXT_ENDINGS = re.compile(
    r"\.(txt|log|out|md|rst|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|conf|xml|html|css|diff|patch|sql|sh"
    r"|py|[jt]sx?|go|rs|java|kt|c|h)"
)


@dataclass(frozen=True)
class Upload:
    name: str
    download: Callable[[int], bytes] | None  # of at most so many bytes; None if it is not kept on the tracker
    is_embedded: bool = False  # shown in the text, so likely an image whatever its name


@dataclass(frozen=True)
class TrackerReport:
    """`body` and `comments` hold only what the tracker shows."""

    key: str
    title: str | None
    url: str
    body: str
    comments: Sequence[str]
    uploads: Sequence[Upload] = ()
    closes: str | None = None
    pull: Pull | None = None
    confidential: bool = False

    def as_issue(self, with_files: bool = True) -> Issue:
        files: list[NewFile] = []
        title = " ".join(without_invisible(self.title or "").split())[:200]
        text = without_invisible(f"# {title}\n\n{self.body}").strip()
        if len(text.encode()) > MAX_BYTES - NOTE_ROOM:
            raise UsageError(f"{self.url} is over {MAX_BYTES >> 10} KiB. Save the part that matters as a file.")
        parts, room, left_out = [text], MAX_BYTES - NOTE_ROOM - len(text.encode()), 0
        for part in map(without_invisible, [*self.comments, *self._attached(files if with_files else None)]):
            if (size := len(part.encode()) + 2) > room:
                left_out += 1
            else:
                parts.append(part)
                room -= size
        if left_out:
            parts.append(f"(Comments and attachments left out for lack of room: {left_out}.)")
        return Issue(
            key=slug(self.key),
            title=title,
            text="\n\n".join(parts),
            source=self.url,
            url=self.url,
            closes=self.closes,
            pull=self.pull,
            files=tuple(files),
        )

    def _attached(self, files: list[NewFile] | None) -> Iterator[str]:
        """Adds the images and long texts to `files`. With None, only short texts are read."""
        unread, tried = [], Counter[bool]()
        for upload in self.uploads[:MAX_LISTED]:
            name = " ".join(upload.name.split())[:200]
            ending = PurePosixPath(name.lower()).suffix
            is_image = files is not None and (upload.is_embedded or ending in IMAGE_ENDINGS)
            if not upload.download or not (is_image or TEXT_ENDINGS.fullmatch(ending)):
                unread.append(f"- {name}")
                continue
            most, limit = (MAX_IMAGES, MAX_IMAGE_BYTES) if is_image else (MAX_TEXTS, MAX_LOG_BYTES)
            limit = MAX_QUOTED if files is None else limit
            tried[is_image] += 1
            if tried[is_image] > most:
                unread.append(f"- {name} (only {most} are read)")
                continue
            try:
                file = new_file(name, upload.download(limit))
            except TrackerError as error:
                unread.append(
                    f"- {name} ({f'over {limit >> 10:,} KiB' if error.status == 413 else 'could not be fetched'})"
                )
            except UsageError:
                unread.append(f"- {name} (not text, nor an image that can be shown)")
            else:
                if file.media_type == "text/plain" and len(file.data) <= MAX_QUOTED:
                    yield f"## Attachment {name}\n\n{fenced(file.data.decode('utf-8-sig', errors='replace').rstrip())}"
                elif files is not None:
                    files.append(file)
        if more := self.uploads[MAX_LISTED:]:
            unread.append(f"- and {len(more)} more")
        if unread:
            yield "\n".join(["## Attachments that were not read\n", *unread])


def downloader(api: Api, path: str) -> Callable[[int], bytes]:
    return lambda limit: api.request("GET", path, limit=limit).content


def links_in(texts: Sequence[str], pattern: str) -> list[re.Match[str]]:
    """Each once, in order."""
    return list({link[0]: link for text in texts for link in re.finditer(pattern, text, re.ASCII)}.values())


def comment(author: str | None, text: str) -> str:
    return f"## Comment by {author or 'someone'}\n\n{text}"


def thread(path: str | None, line: int | None, remarks: Sequence[tuple[str | None, str]]) -> str:
    place = f"{path}:{line}" if path and line else path or "the whole change"
    return "\n\n".join([f"## Review of {place}", *(f"{author or 'someone'}: {text}" for author, text in remarks)])
