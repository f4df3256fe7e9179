"""The source files that come closest to a report's names and words."""

import codecs
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import takewhile

from coder.code.clues import Clues, Place, fold, folded_names, stems
from coder.code.index import SOURCES, Index, has_indexed_text, name_in_path, word_in_path
from coder.code.scoring import match, rarity
from coder.code.sources import VENDORED, Blob, Source, contents
from coder.git.visible_tree import VisibleTree

CANDIDATES = 1000
SHORTLIST = 60
ASIDE = re.compile(
    r"(^|/)(docs?|examples?|samples?|bench(es|marks?)?|scripts|locale|fixtures|typings)/|\.d\.ts$|\.pyi$"
)
ENDINGS = ("", "s", "e", "es", "ed", "er", "ers", "ing", "ion", "ions", "ation", "y", "ies", "ied", "or", "ations")
ONLY_WORDS = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256)).lower()
# Far quicker than parsing. After the keywords come constants and assigned functions, then JavaScript's methods.
DECLARED = re.compile(
    rb"\n(?:[ \t]*+(?:(?:pub|pub\(crate\)|async|export|default|abstract|const|unsafe) )*+"
    rb"(?:def|class|fn|fun|function|func|struct|enum|trait|type|interface) (?:\([^)\n]{1,60}\) )?"
    rb"|(?:export |pub )?(?:const |var |static )?(?:\w++\.)*+(?=\w++(?: =|: ))"
    rb"|[ \t]{1,4}+(?:static |async |get )*+(?=\w++\([^()\n]*+\)(?::[^\n{]++| )\{))(\w+)"
)


def counted(tokens: bytes, terms: Mapping[bytes, str]) -> Counter[str]:
    return Counter(filter(None, map(terms.get, tokens.split())))


def standing(path: str) -> float:
    return 0.25 if VENDORED.search(path) else 0.4 if ASIDE.search(path) else 1


def module_of(path: str) -> list[str]:
    parts = path.rpartition(".")[0].split("/")
    return parts[:-1] if len(parts) > 1 and parts[-1] in ("__init__", "mod", "index") else parts


def shared_tail(one: str, other: str) -> int:
    alike = map(str.__eq__, reversed(one.split("/")), reversed(other.split("/")))
    return sum(takewhile(bool, alike))


class Corpus:
    """`names` and `words` are those of the report, weighted by their rarity here. Names are folded."""

    def __init__(self, view: VisibleTree, index: Index, clues: Clues) -> None:
        self.clues = clues
        file_count, size = index.totals(SOURCES)
        holders = index.holders(SOURCES, clues.folded)
        self.names = _by_rarity(clues.folded, {name: len(found) for name, found in holders.items()}, file_count)
        self.usual_names = {name: max(sum(found.values()), 1) / max(size, 1) for name, found in holders.items()}
        in_paths = index.holders(SOURCES, [*map(name_in_path, clues.folded), *map(word_in_path, clues.words)])
        candidates = index.files(SOURCES, holders | in_paths, CANDIDATES, SHORTLIST)
        self._blobs = {blob.path: blob for blob in candidates.values()} | _named(index, clues)
        self.name_counts: dict[str, dict[str, int]] = defaultdict(dict)
        for name, found in holders.items():
            for number in found.keys() & candidates.keys():
                self.name_counts[candidates[number].path][name] = found[number]
        self.places = [(path, place) for place in clues.places for path in self._meant_by(place)]
        self.modules = [path for chain in clues.dotted for path in self._modules_in(chain)]
        self.shortlist = self._shortlist(size / max(file_count, 1))
        self.data = dict(contents(view, [self._blobs[path] for path in self.shortlist]))
        self._sources: dict[str, Source] = {}
        spelled = {name.encode(): name for name in clues.folded}
        for path in self.shortlist:
            if not (has_indexed_text(path) and self.name_counts[path]):
                self.name_counts[path] = counted(folded_names(self.data[path]), spelled)
        forms = {f"{word}{end}".encode(): word for word in clues.words for end in ENDINGS}
        self.word_counts = {path: counted(self.data[path].translate(ONLY_WORDS), forms) for path in self.shortlist}
        users = Counter(word for words in self.word_counts.values() for word in words)
        self.words = _by_rarity(clues.words, users, len(self.shortlist))
        self.declared = {path: _declared(self.data[path]) for path in self.shortlist}
        self.definers: dict[str, list[str]] = {}
        for path, names in self.declared.items():
            for name in names:
                self.definers.setdefault(name, []).append(path)
        saying = {phrase: self._holding(phrase) for phrase in clues.phrases}
        self.phrases = {phrase: paths for phrase, paths in saying.items() if 0 < len(paths) <= 3}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self.data[path])
        return self._sources[path]

    def _holding(self, phrase: str) -> list[str]:
        return [path for path in self.shortlist if phrase.encode() in self.data[path]]

    def _shortlist(self, average_size: float) -> list[str]:
        """The files that are worth a closer look."""

        @cache
        def in_report(part: str) -> float:
            return self.names.get(fold(part), 0) / 2 + sum(self.clues.words.get(word, 0) for word in stems(part))

        def promise(path: str) -> float:
            by_text = match(self.name_counts[path], self.names, (self._blobs[path].size / average_size) ** 0.5)
            *folders, name = module_of(path)
            return (by_text + in_report(name) + sum(map(in_report, folders[-2:])) / 3) * standing(path)

        named = [*(path for path, _ in self.places), *self.modules][-SHORTLIST:]
        return list(dict.fromkeys([*sorted(self._blobs, key=promise, reverse=True)[:SHORTLIST], *named]))

    def _meant_by(self, place: Place) -> list[str]:
        ending = f"/{posixpath.basename(place.path)}"
        tails = {path: shared_tail(path, place.path) for path in self._blobs if f"/{path}".endswith(ending)}
        longest = max(tails.values(), default=0)
        best = [path for path, tail in tails.items() if tail == longest]
        # Another package's file of the same name is not this one.
        foreign = longest == 1 and "/" in place.path and all("/" in path for path in best)
        return [] if foreign or len(best) > 2 else best

    def _modules_in(self, chain: tuple[str, ...]) -> list[str]:
        for length in range(min(len(chain), 6), 1, -1):
            folder = "/".join(chain[:length])
            candidates = (path for path in self._blobs if folder in path)
            if paths := [path for path in candidates if tuple(module_of(path)[-length:]) == chain[:length]]:
                return paths[:2]
        return []


def _declared(data: bytes) -> list[str]:
    return [name.decode() for name in dict.fromkeys(DECLARED.findall(b"\n" + data.removeprefix(codecs.BOM_UTF8)))]


def _by_rarity(weights: Mapping[str, float], holders: Mapping[str, int], file_count: int) -> dict[str, float]:
    # A few files say little about what is rare.
    return {term: weight * rarity(holders[term], file_count + 5) for term, weight in weights.items()}


def _named(index: Index, clues: Clues) -> dict[str, Blob]:
    """The files that a path or a dotted name of the report may mean."""
    names = [name for place in clues.places for name in place.path.rpartition(".")[0].split("/")[-2:]]
    names += [name for chain in clues.dotted for name in chain[1:]]
    found = index.files(SOURCES, index.holders(SOURCES, map(name_in_path, names)), CANDIDATES)
    return {blob.path: blob for blob in found.values()}
