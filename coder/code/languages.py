"""Which language a file is in, and its syntax tree. A grammar is imported when it is first used."""

import importlib
import posixpath
import time

from tree_sitter import Language, Parser, Tree

MAX_SOURCE = 1 << 20
PARSE_SECONDS = 2
CHUNK = 1024

EXTENSIONS = {
    "python": (".py", ".pyi"),
    "javascript": (".js", ".jsx", ".mjs", ".cjs"),
    "typescript": (".ts", ".mts", ".cts"),
    "tsx": (".tsx",),
    "go": (".go",),
    "rust": (".rs",),
    "java": (".java",),
    "kotlin": (".kt",),
    "c": (".c",),
    "cpp": (".cpp", ".cc", ".cxx", ".h", ".hpp", ".hh", ".hxx"),  # a .h file may be either, and this grammar reads both
    "c_sharp": (".cs",),
    "ruby": (".rb", ".rake"),
    "php": (".php",),
    "json": (".json",),
    "toml": (".toml",),
}
LANGUAGES = {extension: language for language, extensions in EXTENSIONS.items() for extension in extensions}
FAMILIES = {"typescript": "javascript", "tsx": "javascript", "c": "cpp", "kotlin": "java"}
GRAMMARS = {
    "python": ("tree_sitter_python", "language"),
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "go": ("tree_sitter_go", "language"),
    "rust": ("tree_sitter_rust", "language"),
    "java": ("tree_sitter_java", "language"),
    "c": ("tree_sitter_c", "language"),
    "cpp": ("tree_sitter_cpp", "language"),
    "c_sharp": ("tree_sitter_c_sharp", "language"),
    "ruby": ("tree_sitter_ruby", "language"),
    "php": ("tree_sitter_php", "language_php"),
}
INDEXED = {*GRAMMARS, "kotlin"}  # with no grammar, a file is still found by its words


def language_of(path: str) -> str | None:
    return LANGUAGES.get(posixpath.splitext(path)[1].lower())


def family_of(path: str) -> str | None:
    """One name for languages whose files may test each other."""
    language = language_of(path)
    return FAMILIES.get(language or "", language)


def parse(language: str, source: bytes, seconds: float = PARSE_SECONDS) -> Tree | None:
    """The tree of UTF-8 source. None if the language has no grammar, or the source is too large or too slow."""
    if language not in GRAMMARS or len(source) > MAX_SOURCE:
        return None
    module, function = GRAMMARS[language]
    parser = Parser(Language(getattr(importlib.import_module(module), function)()))
    deadline = time.monotonic() + seconds

    def read(offset: int, _: object) -> bytes:
        """Past the deadline the parser is told that the source has ended."""
        return source[offset : offset + CHUNK] if time.monotonic() < deadline else b""

    tree = parser.parse(read)
    return tree if time.monotonic() < deadline else None
