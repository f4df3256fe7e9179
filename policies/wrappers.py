"""Commands that start other commands, and what they would start."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from policies.matching import without_global_options
from policies.words import ANY_WORDS, SimpleCommand, Word, program_name


class Unreadable(Exception):
    """What a wrapper would start cannot be told. The message says why."""


@dataclass
class Launch:
    commands: list[SimpleCommand] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    transparent: bool = True  # The wrapper does nothing else, so it needs no allow rule of its own.
    only_reads: bool = True  # If not, it is transparent only where the preset allows scripting.
    interprets: bool = False  # It runs a script or module, to which only deny and ask rules apply.


class _Syntax(NamedTuple):
    flags: str = ""
    valued: str = ""
    operands: int = 0  # Before the command.
    only_reads: bool = True


_TOOL_RUNNER = _Syntax(only_reads=False)
_TRACER = _Syntax("-f -c -q -t -T -v -y", "-e -o -p -s", only_reads=False)
_PREFIX_WRAPPERS = {
    "builtin": _Syntax(),
    "busybox": _Syntax(),
    "command": _Syntax("-p"),
    "exec": _Syntax("-c -l", "-a"),
    "flock": _Syntax("-n -s -x -e -o", "-w -E", operands=1, only_reads=False),
    "ionice": _Syntax("-t", "-c -n"),
    "nice": _Syntax("", "-n --adjustment"),
    "nohup": _Syntax(only_reads=False),
    "setsid": _Syntax("-f -w -c --fork --wait"),
    "stdbuf": _Syntax("", "-i -o -e --input --output --error"),
    "strace": _TRACER,
    "ltrace": _TRACER,
    "taskset": _Syntax("-c -a", operands=1),
    "time": _Syntax("-p -v --verbose", "-f --format"),
    "timeout": _Syntax("-v --foreground --preserve-status --verbose", "-k -s --kill-after --signal", operands=1),
    "xvfb-run": _Syntax("-a --auto-servernum", "-s --server-args", only_reads=False),
    "npx": _Syntax("-y -q --yes --no --no-install --offline --quiet", only_reads=False),
    "npm exec": _Syntax("-y --yes --no --offline", only_reads=False),
    "uv run": _Syntax(
        "-q --quiet --frozen --locked --offline --no-sync --no-project --active --dev --all-extras --all-groups",
        "-p --python --with --extra --group --package --project --directory",
        only_reads=False,
    ),
    **dict.fromkeys(["bundle exec", "pdm run", "pipenv run", "pnpm exec", "poetry run", "yarn exec"], _TOOL_RUNNER),
    "git bisect run": _TOOL_RUNNER,
}
_ENV = _Syntax("-i -0 -v --ignore-environment --null", "-u -C --unset --chdir")
_XARGS = _Syntax(
    "-0 -r -t -x --null --no-run-if-empty --verbose",
    "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
)
_SUDO = _Syntax("-E -H -n -S -k", "-u -g --user --group")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_PYTHON_OPTION = re.compile(r"-(?=.)[BEIOPSbdqsuv]*(?:([mWX])(.*))?")
_STREAMS = re.compile(r"(?:^|/)(?:dev|proc|fd)/|(?:^|/)stdin$")


def unwrap(command: SimpleCommand) -> Launch | None:
    """None for a command that starts no other. Raises Unreadable."""
    name = program_name(command.words[0].text)
    arguments = without_global_options(name, command.words[1:])
    if name == "command" and arguments and arguments[0] in (Word("-v"), Word("-V")):
        return None
    key = name
    for used, word in enumerate([*arguments[:2], ANY_WORDS]):
        if key in _PREFIX_WRAPPERS:
            return _prefixed(key, arguments[used:], command.stdin)
        key += f" {word.text if word.known else ''}"
    return _SPECIAL[name](command) if name in _SPECIAL else None


def _options(name: str, syntax: _Syntax, words: Sequence[Word]) -> tuple[dict[str, Word], list[Word]]:
    """The values of the leading options, and the words after them."""
    flags, valued = syntax.flags.split(), syntax.valued.split()
    values = {}
    rest = list(reversed(words))
    while rest and rest[-1].known and rest[-1].text.startswith("-"):
        text = rest.pop().text
        if text == "--":
            break
        if text.startswith("--"):
            option, has_value, value = text.partition("=")
        else:
            letters = text[1:].lstrip("".join(flag[1] for flag in flags if len(flag) == 2))
            option, has_value, value = f"-{letters[:1]}", letters[1:], letters[1:]
        if option in valued:
            values[option] = Word(value) if has_value or not rest else rest.pop()
            if values[option].many:
                raise Unreadable(f"an option of {name} is computed; put it in double quotes")
        elif option not in flags and option != "-" and not (name == "nice" and text[1:].isdigit()):
            raise Unreadable(f"{name} has the unfamiliar option {text[:40]}")
    return values, rest[::-1]


def _starting(words: list[Word], stdin: Word | None, *, takes_assignments: bool = False) -> Launch:
    launch = Launch()
    for index, word in enumerate(words):
        variable = word.assigned_name() if takes_assignments and not word.many else None
        if not variable:
            launch.commands.append(SimpleCommand(tuple(words[index:]), stdin))
            break
        launch.variables.append(variable)
    return launch


def _prefixed(name: str, arguments: Sequence[Word], stdin: Word | None) -> Launch:
    syntax = _PREFIX_WRAPPERS[name]
    _, rest = _options(name, syntax, arguments)
    if any(not word.known and (word.many or word.could_be_option()) for word in rest[: syntax.operands]):
        raise Unreadable(f"an argument of {name} is computed")
    rest = rest[syntax.operands :]
    if name == "flock" and rest[:1] in ([Word("-c")], [Word("--command")]):
        rest[:1] = [Word("sh"), Word("-c")]
    if name == "uv run" and rest and rest[0].known and rest[0].text.endswith(".py"):
        rest.insert(0, Word("python"))
    launch = _starting(rest, stdin, takes_assignments=name == "time")
    launch.only_reads = syntax.only_reads
    return launch


def _env(command: SimpleCommand) -> Launch:
    return _starting(_options("env", _ENV, command.words[1:])[1], command.stdin, takes_assignments=True)


def _sudo(command: SimpleCommand) -> Launch:
    launch = _starting(_options("sudo", _SUDO, command.words[1:])[1], command.stdin, takes_assignments=True)
    launch.transparent = False
    return launch


def _filled_in(words: Sequence[Word], placeholder: str, *, many: bool = False) -> list[Word]:
    def fill(word: Word) -> Word:
        if word.known and placeholder not in word.text:
            return word
        if not word.known:
            return word._replace(text="", tail="")
        return Word(word.text.partition(placeholder)[0], False, word.text.rpartition(placeholder)[2], many)

    return [fill(word) for word in words]


def _xargs(command: SimpleCommand) -> Launch:
    values, rest = _options("xargs", _XARGS, command.words[1:])
    rest = rest or [Word("echo")]
    if "-I" not in values:
        return _starting([*rest, ANY_WORDS], None)
    if not values["-I"].known or not values["-I"].text:
        raise Unreadable("the placeholder of xargs is computed")
    # A later -L or -n cancels -I.
    appended = [ANY_WORDS] if values.keys() & {"-L", "-n", "--max-args"} else []
    return _starting(_filled_in(rest, values["-I"].text) + appended, None)


def _find(command: SimpleCommand) -> Launch:
    launch = Launch(transparent=False)
    words = command.words
    endings = [index for index, word in enumerate(words) if word.could_be(";") or word.could_be("+")]
    last_action = max((index for index, word in enumerate(words) if word.text in _FIND_ACTIONS), default=0)
    start = None
    for index, word in enumerate(words):
        if not word.known:
            could_start = any(word.could_be(action) for action in _FIND_ACTIONS)
            if start is None and could_start and endings and (word.many or endings[-1] > index + 1):
                raise Unreadable("a computed argument of find could become -exec; put it in double quotes")
            if start is not None and word.could_be(";") and (word.many or index < last_action):
                raise Unreadable("a computed argument could end the -exec of find; put it in double quotes")
        elif start is None:
            start = index + 1 if word.text in _FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and words[index - 1] == Word("{}")):
            launch.commands += _starting(_filled_in(words[start:index], "{}", many=word.text == "+"), None).commands
            start = None
    if start is not None:
        launch.commands += _starting(_filled_in(words[start:], "{}"), None).commands
    return launch


def _fd(command: SimpleCommand) -> Launch | None:
    for index, word in enumerate(command.words):
        if word.text in ("-x", "-X", "--exec", "--exec-batch") and Word(";") not in command.words:
            launch = _starting([*_filled_in(command.words[index + 1 :], "{"), ANY_WORDS], None)
            launch.transparent = False
            return launch
        if re.match(r"-[A-Za-z]*[xX]|--exec", word.text):
            raise Unreadable("fd runs commands in an unfamiliar form")
    return None


def _script(name: str, words: Sequence[Word]) -> Launch:
    if not all(word.known for word in words):
        raise Unreadable(f"{name} runs a computed script")
    return Launch(scripts=[" ".join(word.text for word in words)])


def _shell(command: SimpleCommand) -> Launch | None:
    name = command.words[0].text
    letters = ""
    rest = list(reversed(command.words[1:]))
    while rest and rest[-1].known and rest[-1].text.startswith(("-", "+")):
        option = rest.pop().text
        if option in ("-", "--"):
            break
        if option in ("--version", "--help"):
            return None
        if option in ("--login", "--norc", "--noprofile", "--posix"):
            continue
        if not re.fullmatch(r"[-+][ceuxvlnsfEoO]+", option):
            raise Unreadable(f"{name} has the unfamiliar option {option[:40]}")
        letters += option[1:]
        for _ in range(option.lower().count("o")):
            if not rest or not rest.pop().known:
                raise Unreadable(f"an option of {name} is computed or missing")
    if "c" in letters:
        return _script(name, rest[-1:])
    return _script_file(name, [] if "s" in letters else rest[::-1], command.stdin)


def _script_file(name: str, words: Sequence[Word], stdin: Word | None) -> Launch | None:
    if not words or words[0] == Word("/dev/stdin"):
        if stdin is None:
            raise Unreadable(f"{name} runs whatever its input holds")
        return _script(name, [stdin])
    file = words[0]
    is_path = file.known or ("/" in file.text + file.tail and not file.splits)
    if not is_path or _STREAMS.search(file.text or file.tail):
        raise Unreadable(f"{name} runs a computed script")
    return _interpreting(words)


def _interpreting(words: Sequence[Word]) -> Launch | None:
    if not words or not words[0].known:
        return None
    return Launch([SimpleCommand(tuple(words))], transparent=False, interprets=True)


def _source(command: SimpleCommand) -> Launch | None:
    words = [word for word in command.words[1:] if word != Word("--")]
    return _script_file("source", words, command.stdin) if words else None


def _eval(command: SimpleCommand) -> Launch:
    words = command.words[1:]
    return _script("eval", words[1:] if words[:1] == (Word("--"),) else words)


def _trap(command: SimpleCommand) -> Launch:
    return _script("trap", [word for word in command.words[1:] if not (word.known and word.text.startswith("-"))][:1])


def _mapfile(command: SimpleCommand) -> None:
    if any(word.text.startswith("-") and "C" in word.text for word in command.words):
        raise Unreadable("mapfile runs a callback")


def _python(command: SimpleCommand) -> Launch | None:
    rest = list(reversed(command.words[1:]))
    while rest and (option := _PYTHON_OPTION.fullmatch(rest[-1].text)):
        word = rest.pop()
        letter, attached = option.groups()
        if letter and (attached or not word.known):
            rest.append(word._replace(text=attached))
        if letter == "m":
            words = tuple(reversed(rest))
            is_pip = words[:1] == (Word("pip"),)
            return Launch([SimpleCommand(words)], only_reads=False) if is_pip else _interpreting(words)
        if letter and rest:
            rest.pop()
    return None if rest and rest[-1].could_be_option() else _interpreting(rest[::-1])


def _git(command: SimpleCommand) -> Launch | None:
    words = command.words
    arguments = without_global_options("git", words[1:])
    options = words[1 : len(words) - len(arguments)]
    for index, word in enumerate(options):
        is_setting = word.text.startswith("--config-env") or (
            index and options[index - 1].text in ("-c", "--config-env")
        )
        if is_setting and ("alias." in word.text.lower() or not (word.known or "=" in word.text)):
            raise Unreadable("it may define a git alias")
    if arguments[:2] == (Word("submodule"), Word("foreach")):
        _, rest = _options("git submodule foreach", _Syntax("-q --quiet --recursive"), arguments[2:])
        return Launch(scripts=_script("git submodule foreach", rest).scripts, transparent=False)
    if arguments[:1] == (Word("rebase"),):
        scripts = [
            word._replace(text=word.text.removeprefix("--exec="))
            for index, word in enumerate(arguments)
            if word.text.startswith("--exec=") or arguments[index - 1].text in ("-x", "--exec")
        ]
        return Launch(scripts=[_script("git rebase", [word]).scripts[0] for word in scripts], transparent=False)
    return None


_SPECIAL: dict[str, Callable[[SimpleCommand], Launch | None]] = {
    **dict.fromkeys(["sh", "bash", "dash", "ash", "ksh", "zsh"], _shell),
    ".": _source,
    "source": _source,
    "doas": _sudo,
    "sudo": _sudo,
    "env": _env,
    "eval": _eval,
    "fd": _fd,
    "find": _find,
    "git": _git,
    "mapfile": _mapfile,
    "readarray": _mapfile,
    "python": _python,
    "trap": _trap,
    "xargs": _xargs,
}
