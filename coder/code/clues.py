"""What a bug report says that can be looked for in source code."""

import math
import re
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

READ_CHARACTERS = 24_000
MAX_NAMES = 150
MAX_PHRASES = 16
MAX_PLACES = 40
TITLE_WEIGHT = 2.0
JOINED_WEIGHT = 0.6
EVERYDAY_WEIGHT = 0.35

ONLY_NAMES = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256)).lower()
ENDING = re.compile(r"(?<=...)(ations?|ions?|ings?|ies|ied|ers?|ors?|ance|ed|es|(?<!s)s|e|y)$")
DOUBLED = re.compile(r"..([bgmnpt])\1$")
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
WORD_PAIR = re.compile(r"\b([a-z]{2,})[ -](?=([a-z]{3,})\b)")
SENTENCE = re.compile(r"\b(?:the|an?|is|are|to|of|when|should|it|be|but|that|this|does|I) ", re.IGNORECASE)
MARGIN = re.compile(r"^(?:[-> ]*\d+ |[-+>](?= ))")  # of a listing or a diff
CODE_LIKE = re.compile(r"_|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
CODE_SPAN = re.compile(r"```.*?```|`[^`\n]+`|^(?:    |\t|>>> )[^\n]*", re.DOTALL | re.MULTILINE)
DOTTED = re.compile(r"\b[A-Za-z_]\w+(?:(?:\.|::|#)[A-Za-z_]\w+)+", re.ASCII)
# Comments of issue templates, addresses other than those of source files, and lists of installed versions.
NOISE = re.compile(
    r"<!--.{0,2000}?-->|https?://(?![^\s]*/blob/)\S+|^[\w.-]+(?:==| +|: +)v?\d+\.\d[\w.]* *$", re.DOTALL | re.MULTILINE
)
PLACE = re.compile(
    r"(?<![\w./\\@-])([\w./\\@-]{1,300}\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|cs|cc|[ch](?:pp)?))\b"
    r"(?:(?:\", line |:|#L)(\d{1,7}))?(?:(?:, |: | (?=in \w+\())in (\w+))?"
)
MESSAGE = re.compile(r"(?i:error|exception|warning|panic(?:ked)?)\w*: +(.{10,200})|[\"'`“]([^\"'`”\n]{12,120})[\"'`”]")
COMMON = frozenset(
    IDENTIFIER.findall(
        """the and for are but not you all any can had has have was were with this that these those from they them
        then than there their what when where which while who why how will would should could does did doesn don isn
        its into out our also just like only some such very more most other been being because about after before
        here now one two use used using see seems think get gets got make want need please thanks issue bug problem
        expected actual behavior behaviour example following reproduce steps version description describe work works
        fix instead however still even same may might def self import return class none true false let var const
        function pub python traceback recent last call site packages lib usr home github com https blob"""
    )
)
# These are in reports about anything, so they count for less.
EVERYDAY = frozenset(
    IDENTIFIER.findall(
        """error value result file line code test case change add new current return call run try raise fail output
        input give show look find found know sure believe happen occur cause correct incorrect wrong right proper good
        better nice great different first second above below since without within between each both either well really
        actually probably maybe simple possible able allow support provide create set pass take way time thing
        something anything object method module type name data print exception lead due via through over able again
        already always never might must much many another else system linux windows platform environment install
        master main branch release latest modified summary response comment note report minimal solution propose
        suggest feature request help understand documentation docs related similar instance based given valid"""
    )
)


class Place(NamedTuple):
    path: str  # as the report spells it
    line: int  # 0 if none is given
    function: str


class Clues(NamedTuple):
    names: dict[str, float]  # identifiers, by how surely they are meant as such
    words: dict[str, float]  # stems, by their weight in the report
    dotted: tuple[tuple[str, ...], ...]
    places: tuple[Place, ...]
    phrases: tuple[str, ...]  # of messages
    lines: frozenset[str]  # which may be quoted from the source
    folded: dict[str, float]  # the names as `fold` spells them, and those that two words may stand for
    in_title: frozenset[str]  # names, folded names and stems
    in_prose: frozenset[str]  # likewise, outside examples and pasted output
    called: frozenset[str]  # names

    @property
    def names_code(self) -> bool:
        return bool(self.places or self.phrases or any(weight >= 1 for weight in self.names.values()))


@lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    root = ENDING.sub("", word.lower())
    return root[:-1] if DOUBLED.search(root) else root


def stems(text: str) -> Counter[str]:
    """Identifiers count as the words that they are made of."""
    return Counter(map(stem, WORD.findall(text)))


@lru_cache(maxsize=1 << 14)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(stem, WORD.findall(name))))


def fold(name: str) -> str:
    """One spelling for `is_null`, `__isnull` and `IsNull`."""
    return name.replace("_", "").lower()


def folded_names(data: bytes) -> bytes:
    """Its names as `fold` spells them, between spaces."""
    return data.translate(ONLY_NAMES, b"_")


def clues_in(title: str, report: str) -> Clues:
    if len(report) > READ_CHARACTERS:
        report = f"{report[: READ_CHARACTERS // 2]}\n{report[-READ_CHARACTERS // 2 :]}"
    text = NOISE.sub(" ", report)
    places = [Place(path.replace("\\", "/"), int(line or 0), name) for path, line, name in PLACE.findall(text)]
    bare = (MARGIN.sub("", line).strip() for line in text.split("\n"))
    lines = frozenset(line for line in bare if len(line) >= 20 and "import " not in line)
    text = PLACE.sub(lambda place: " ".join(re.split(r"[/\\]", place[1].rpartition(".")[0])[-1:]), text)
    dotted = [tuple(IDENTIFIER.findall(chain)) for chain in dict.fromkeys(DOTTED.findall(text))][:MAX_NAMES]
    ignored = set(map(stem, COMMON))
    in_title = stems(title)
    words = {
        word: (1 + math.log(count)) ** 0.7 * (TITLE_WEIGHT if word in in_title else 1) * _distinction(word)
        for word, count in (stems(text) | in_title).items()
        if word not in ignored
    }
    prose = CODE_SPAN.sub(lambda span: span[0] if span[0].count("`") == 2 else "", text)
    prose = "\n".join([title, *filter(SENTENCE.search, prose.split("\n"))])
    names = _names(title, text, prose, dotted)
    return Clues(
        names,
        words,
        tuple(dotted),
        tuple(places[-MAX_PLACES:]),
        _phrases(text),
        lines,
        _folded(names, title, prose),
        _terms(title),
        _terms(prose),
        frozenset(re.findall(r"\b(\w+)\(", text)),
    )


def _distinction(word: str) -> float:
    return EVERYDAY_WEIGHT if stem(word) in _everyday_stems() else 1


@cache
def _everyday_stems() -> frozenset[str]:
    return frozenset(map(stem, EVERYDAY)).union(map(stem, map(stem, EVERYDAY)))


def _spellings(name: str) -> set[str]:
    """Also its singular, and the parts of `author__isnull`."""
    parts = {fold(part) for part in (name, *name.split("__"))}
    return {form for part in parts for form in (part, re.sub(r"(?<=...[^s])s$", "", part)) if len(form) > 2}


def _joined(text: str) -> list[str]:
    """Prose writes `FileField` as "file fields"."""
    pairs = (pair for pair in WORD_PAIR.findall(text.lower()) if COMMON.isdisjoint(pair))
    return [form for pair in pairs for form in sorted(_spellings("".join(pair)))][:MAX_NAMES]


def _folded(names: dict[str, float], title: str, prose: str) -> dict[str, float]:
    folded = dict.fromkeys(_joined(prose), JOINED_WEIGHT) | dict.fromkeys(_joined(title), JOINED_WEIGHT * TITLE_WEIGHT)
    for name, weight in names.items():
        for form in sorted(_spellings(name)):
            folded[form] = max(folded.get(form, 0), weight)
    return folded


def _terms(text: str) -> frozenset[str]:
    names = set(IDENTIFIER.findall(text))
    return frozenset(names.union(stems(text), _joined(text), *map(_spellings, names)))


def _names(title: str, text: str, prose: str, dotted: list[tuple[str, ...]]) -> dict[str, float]:
    marked = {*re.findall(r"\b(\w+)\(", text), *(name for chain in dotted for name in chain)}
    marked.update(IDENTIFIER.findall(" ".join(re.findall(r"(?<!`)`[^`\n]{1,60}`", text))))
    in_code = set(IDENTIFIER.findall(" ".join(CODE_SPAN.findall(text))))
    in_prose = set(IDENTIFIER.findall(prose))
    in_title = set(IDENTIFIER.findall(title))
    counts = Counter(IDENTIFIER.findall(text))
    options = re.findall(r"\b[a-z]+(?:-[a-z]+)+\b", text)
    counts.update(option.replace("-", "_") for option in options)
    names = {}
    for name, count in counts.items():
        sure = name in marked or bool(CODE_LIKE.search(name))
        if len(name) > 2 and (name.lower() not in COMMON or (name in marked and name in in_title)):
            weight = (1 if sure else (0.5 if name in in_code else 0.4) * _distinction(name)) * (1 + math.log(count) / 3)
            names[name] = weight * (TITLE_WEIGHT if name in in_title else 1.3 if name in in_prose else 1)
    return dict(sorted(names.items(), key=lambda item: -item[1])[:MAX_NAMES])


def _phrases(text: str) -> tuple[str, ...]:
    """A message is put together from values and fixed text, so each run of plain words is looked for in pieces."""
    phrases = []
    for message in sorted(MESSAGE.findall(text), key=lambda message: not message[0]):
        for run in re.findall(r"(?<![\w'\"])[A-Za-z]+(?:,? [A-Za-z]+\b){2,}", "".join(message)):
            words = run.split(" ")
            starts = [*range(0, len(words) - 4, 2), max(len(words) - 4, 0)]
            phrases += [" ".join(words[start : start + 4]) for start in starts]
    return tuple(dict.fromkeys(phrase for phrase in phrases if len(phrase) >= 14))[:MAX_PHRASES]
