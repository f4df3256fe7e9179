"""Takes here-documents out of a script, because the grammar misreads many usual ones.

Each `<<EOF` becomes a plain `<_____` and its lines are cut out. That is a guess made without parsing, so
`stands_in_tree` confirms it against the tree of what is left.
"""

import re
from typing import NamedTuple

from tree_sitter import Node

MAX_HEREDOCS = 100

_OPERATOR = re.compile(
    rb"""(?<!<)<<(-?)[ \t]*(?:(\w[\w.-]*)|\\([\w.-]+)|'([^'\\\n]+)'|"([^"\\\n$`]+)")(?=[ \t\n;&|<>)])"""
)
_REST_OF_LINE = re.compile(rb"(?:[^\\\n]|\\.)*+\n", re.DOTALL)
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_BETWEEN_COMMANDS = (
    *("program", "list", "pipeline", "subshell", "compound_statement", "do_group", "case_item", "case_statement"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "for_statement", *_SUBSTITUTIONS),
)


class Heredoc(NamedTuple):
    operator_at: int
    line_end_at: int
    delimiter: str
    body: str
    expands: bool


def lift_heredocs(source: bytes) -> tuple[bytes, list[Heredoc]]:
    """The script without its here-documents, and those with their offsets in it."""
    rest = bytearray()
    heredocs: list[Heredoc] = []
    position = 0
    for _ in range(MAX_HEREDOCS):
        first = _OPERATOR.search(source, position)
        line = first and _REST_OF_LINE.match(source, first.start())
        if not line:
            break
        shift = len(rest) - position
        rest += source[position : line.end()]
        position = line.end()
        # A comment ends at the line break even after a backslash.
        if b"#" in line[0] and b"\\\n" in line[0]:
            continue
        for operator in list(_OPERATOR.finditer(source, line.start(), line.end()))[: MAX_HEREDOCS - len(heredocs)]:
            delimiter = operator[operator.lastindex or 0]
            indent = rb"\t*" if operator[1] else b""
            ending = re.compile(rb"\n" + indent + re.escape(delimiter) + rb"\n").search(source, position - 1)
            if not ending:
                break
            body = source[position : ending.start() + 1].decode(errors="replace")
            if indent:
                body = re.sub(r"(?m)^\t+", "", body)
            start = operator.start() + shift
            rest[start + 1 : start + len(operator[0])] = b"_" * (len(operator[0]) - 1)
            heredocs.append(Heredoc(start, line.end() - 1 + shift, delimiter.decode(), body, bool(operator[2])))
            position = ending.end()
    return bytes(rest) + source[position:], heredocs


def stands_in_tree(heredoc: Heredoc, root: Node) -> bool:
    """Whether bash would read the operator as one, and the document from and to the same lines."""
    operator = root.descendant_for_byte_range(heredoc.operator_at, heredoc.operator_at + 1)
    line_end = root.descendant_for_byte_range(heredoc.line_end_at, heredoc.line_end_at + 1) or root
    if not operator or operator.type != "<" or line_end.type not in _BETWEEN_COMMANDS:
        return False
    scope = _substitutions_around(operator, root)
    if scope != _substitutions_around(line_end, root) or any(node.children[0].type == "`" for node in scope):
        return False
    # Bash joins continued lines before it looks for the delimiter, and in a substitution it ends at `EOF)` too.
    body = heredoc.body.replace("\\\n", "") if heredoc.expands else heredoc.body
    lines = [line.lstrip("\t") for line in body.split("\n")]
    if body != heredoc.body and (heredoc.delimiter in lines or heredoc.body.endswith("\\\n")):
        return False
    return not (scope and any(line.startswith(heredoc.delimiter) for line in lines))


def _substitutions_around(node: Node, root: Node) -> list[Node]:
    found = []
    step: Node | None = root
    while step and step != node:
        step = step.child_with_descendant(node)
        if step and step.type in _SUBSTITUTIONS:
            found.append(step)
    return found
