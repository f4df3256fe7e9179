"""Tells the forms of a reading command that only read from those that write or start something."""

import re
from collections.abc import Callable, Sequence

from policies.matching import without_global_options
from policies.words import Word

# Short letters, then long options, which may be abbreviated.
_ACTIVE_OPTIONS = {
    "date": ("s", ["--set"]),
    "fd": ("xX", ["--exec", "--exec-batch"]),
    "file": ("C", ["--compile"]),
    "git": ("O", ["--output", "--ext-diff", "--open-files-in-pager"]),
    "rg": ("", ["--pre", "--hostname-bin"]),
    "sort": ("o", ["--output", "--compress-program"]),
    "tree": ("oR", []),
    "wait": ("p", []),
}
_HARMLESS_VARIABLE = re.compile(
    r"(?!npm_|.*_proxy)[a-z_][a-z0-9_]*|[A-Z]|LC_[A-Z]+|LANG|TZ|CI|TERM|COLUMNS|IFS|NO_COLOR|FORCE_COLOR"
    r"|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)
# A bracket that holds the delimiter ends a pattern in some versions of sed and not in others.
_SED_PATTERN = r"(?:\\.|\[\^?\]?(?:\[:\w+:\]|[^\[\]\n{0}])*\]|[^\\\n\[{0}])*+"
_SED_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|\+\d+|/{_SED_PATTERN.format('/')}/I?)"
_SED_SUBSTITUTIONS = "|".join(
    rf"s{mark}{_SED_PATTERN.format(mark)}{mark}(?:\\.|[^\\\n{mark}])*+{mark}[gpiI0-9]*" for mark in ("/", r"\|", "#")
)
_SED_READING = (
    rf"(?:[\s;{{}}]*+(?:{_SED_ADDRESS}(?:,{_SED_ADDRESS})?)? *+!? *+"
    rf"(?:\{{|(?:[pPdDnNqQlgGhHx=]|{_SED_SUBSTITUTIONS})(?=[\s;}}]|$)))*+[\s;}}]*"
)
_BRANCH_LISTING = re.compile(r"-[arv]+|--(?:all|remotes|list|show-current|verbose|no-color)")


def is_harmless_variable(name: str) -> bool:
    """Whether setting it leaves alone what other commands run, unlike PATH or GIT_PAGER."""
    return _HARMLESS_VARIABLE.fullmatch(name) is not None


def only_reads(name: str, arguments: tuple[Word, ...]) -> bool:
    """For a command that a preset lists as reading."""
    if name in _ACTIVE_OPTIONS and _has_active_option(name, arguments):
        return False
    return _FORMS[name](arguments) if name in _FORMS else True


def _hides_option(arguments: Sequence[Word]) -> bool:
    return any(not word.known and word.could_be_option() for word in arguments)


def _has_active_option(name: str, arguments: tuple[Word, ...]) -> bool:
    letters, long_options = _ACTIVE_OPTIONS[name]
    if (
        name == "git"
        and Word("--") in arguments[2:]
        and not arguments[arguments.index(Word("--")) - 1].text.startswith("-")
    ):
        arguments = arguments[: arguments.index(Word("--"))]
    for word in arguments:
        option = word.text.partition("=")[0]
        if option.startswith("--"):
            if len(option) > 2 and any(active.startswith(option) for active in long_options):
                return True
        elif option.startswith("-") and set(letters) & set(option):
            return True
    return _hides_option(arguments)


def _git(arguments: tuple[Word, ...]) -> bool:
    rest = without_global_options("git", arguments)
    if any(word.text == "-c" or "--config-env" in word.text for word in arguments[: len(arguments) - len(rest)]):
        return False
    return rest[:1] != (Word("branch"),) or all(_BRANCH_LISTING.fullmatch(word.text) for word in rest[1:])


def _find(arguments: Sequence[Word]) -> bool:
    writes = any(word.text in ("-delete", "-fls") or word.text.startswith("-fprint") for word in arguments)
    return not writes and not _hides_option(arguments)


def _sed(arguments: Sequence[Word]) -> bool:
    scripts, operands = [], []
    words = iter(arguments)
    for word in words:
        if re.fullmatch(r"-[nErsuz]*e", word.text):
            scripts.append(next(words, Word("")))
        elif not word.text.startswith("-"):
            operands.append(word)
        elif not re.fullmatch(r"-[nErsuz]+|--quiet|--silent|--regexp-extended", word.text):
            return False
    return not _hides_option(arguments) and all(
        script.known and re.fullmatch(_SED_READING, script.text) for script in scripts or operands[:1]
    )


def _awk(arguments: Sequence[Word]) -> bool:
    words = iter(arguments)
    for word in words:
        if word in (Word("-F"), Word("-v")):
            if next(words, word).many:
                return False
        elif word.many or not word.text.startswith(("-F", "-v")):
            printed = word.text.partition("print")[2]
            is_active = re.search(r"^-|system|getline|@|\\\n", word.text) or ">" in printed or "|" in printed
            return word.known and not is_active
    return True


def _has_no_output_file(arguments: Sequence[Word]) -> bool:
    operands = [word for word in arguments if not re.fullmatch(r"-[A-Za-z0-9]+|--[a-z-]+", word.text) or not word.known]
    if Word("--") in arguments or any(word.many for word in arguments):
        return False
    return len(operands) <= 1


def _sets_harmless_variables(arguments: Sequence[Word]) -> bool:
    return all(
        word in (Word("-r"), Word("-p"), Word("-x"), Word("-d"), Word(""))
        or (not word.many and is_harmless_variable(word.assigned_name() or (word.text if word.known else "")))
        for word in arguments
    )


def _printf(arguments: Sequence[Word]) -> bool:
    return not arguments or not (arguments[0].text.startswith("-v") or _hides_option(arguments[:1]))


def _test(arguments: Sequence[Word]) -> bool:
    return Word("-v") not in arguments and not any(word.splits for word in arguments)


_FORMS: dict[str, Callable[[tuple[Word, ...]], bool]] = {
    **dict.fromkeys(["awk", "gawk", "mawk"], _awk),
    **dict.fromkeys(["declare", "export", "local", "read", "readonly", "typeset", "unset"], _sets_harmless_variables),
    "[": _test,
    "test": _test,
    "find": _find,
    "git": _git,
    "printf": _printf,
    "sed": _sed,
    "uniq": _has_no_output_file,
    "xxd": _has_no_output_file,
}
