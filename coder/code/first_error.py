"""A script: prints the line and message of the first syntax error in the Python, JSON or TOML on its input.

The standard library's parsers have no deadline and can use much memory, so they get a process that can be killed.
"""

import sys

SYNTAX_TREE_ONLY = 0x400  # ast.PyCF_ONLY_AST, without the time that importing ast takes


def python_error(text: str) -> str:
    try:
        compile(text, "", "exec", SYNTAX_TREE_ONLY)
    except SyntaxError as error:
        return f"{error.lineno or 1} {error.msg} (as Python {sys.version_info[0]}.{sys.version_info[1]} reads it)"
    return ""


def json_error(text: str) -> str:
    import json

    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"{error.lineno} {error.msg}"
    return ""


def toml_error(text: str) -> str:
    import re
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return f"{line[1] if line else len(text.splitlines())} {message}"
    return ""


CHECKS = {"python": python_error, "json": json_error, "toml": toml_error}

if __name__ == "__main__":
    sys.stdout.buffer.write(CHECKS[sys.argv[1]](sys.stdin.buffer.read().decode()).encode(errors="replace"))
