"""What the path rules say about a repo-relative POSIX path."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from functools import partial

from policies.gate import fold
from policies.globs import GlobList
from policies.resolved import PathLayer, Paths

_composed = partial(unicodedata.normalize, "NFC")


class _Restriction:
    """Patterns that apply if they match a path as it is spelled or as a case-insensitive host reads it."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.readings = [GlobList(patterns, spell) for spell in (_composed, fold)] if patterns else []
        self._is_caseless = all(pattern == fold(pattern) for pattern in patterns)

    def match(self, path: str) -> str | None:
        readings_agree = self._is_caseless and path == fold(path)
        for reading in self.readings[:1] if readings_agree else self.readings:
            if pattern := reading.match(path):
                return pattern
        return None

    def covers(self, folder: str) -> bool:
        return any(reading.covers(folder) for reading in self.readings)

    def touches(self, folder: str) -> bool:
        return any(reading.touches(folder) for reading in self.readings)


class _Grant:
    """Patterns that apply only if they match a path in both readings."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.exact = GlobList(patterns, _composed, grants=True)
        self.folded = GlobList(patterns, fold, grants=True)

    def match(self, path: str) -> bool:
        return bool(self.exact.match(path) and self.folded.match(path))

    def covers(self, folder: str) -> bool:
        return self.exact.covers(folder) and self.folded.covers(folder)

    def touches(self, folder: str) -> bool:
        return self.exact.touches(folder) and self.folded.touches(folder)


def _at_root(pattern: str) -> str:
    """A plain name such as `src/` matches at any depth. This spelling of it matches only at the root."""
    return f"/{pattern}" if re.fullmatch(r"[^/*?\[!]+/?", pattern) else pattern


class _Layer:
    def __init__(self, rules: PathLayer) -> None:
        self.all_hidden = _Restriction(rules.default_hidden + rules.hidden)
        self.own_hidden = _Restriction(rules.hidden)
        self.read_only = _Restriction(rules.read_only)
        self.writable = None if rules.writable is None else _Grant(rules.writable)
        self.writable_at_root = None if rules.writable is None else _Grant([*map(_at_root, rules.writable)])
        self.include = _Grant(rules.include)

    def hiding_pattern(self, path: str) -> str | None:
        pattern = self.all_hidden.match(path)
        if pattern and self.include.match(path) and not self.own_hidden.match(path) and self._names_secret(path):
            return None
        return pattern

    def _names_secret(self, path: str) -> bool:
        """Including a folder does not let in the secrets that happen to lie in it: they must be matched themselves."""
        hidden_at = [depth for reading in self.all_hidden.readings for depth in reading.matching_depths(path)]
        return max(self.include.exact.matching_depths(path)) >= max(hidden_at)

    def refuses_all(self, folder: str) -> bool:
        return (
            self.read_only.covers(folder)
            or self.own_hidden.covers(folder)
            or (self.all_hidden.covers(folder) and not self.include.touches(folder))
            or (self.writable is not None and not self.writable.touches(folder))
        )

    def may_restrict(self, folder: str) -> bool:
        return self.read_only.touches(folder) or (self.writable is not None and not self.writable.covers(folder))


class PathRules:
    """Answers for paths that `gate.path_fault` accepts. A folder has no trailing slash, and the root is ""."""

    def __init__(self, paths: Paths) -> None:
        layers = (paths, *paths.bounds)
        self._layers = [_Layer(layer) for layer in layers]
        self._hiding = [
            compiled
            for layer, compiled in zip(layers, self._layers, strict=True)
            if layer.default_hidden or layer.hidden
        ]
        visibility = [(layer.default_hidden, layer.hidden, layer.include) for layer in layers]
        self.fingerprint = hashlib.sha256(json.dumps(visibility).encode()).hexdigest()

    def hidden(self, path: str) -> bool:
        """Whether a file is absent from the sandbox, by its own name or that of a folder above it."""
        return self._hiding_pattern(path) is not None

    def included(self, path: str) -> bool:
        """Whether a file is let in even if git ignores it. A hidden file never is."""
        return all(layer.include.match(path) for layer in self._layers) and not self.hidden(path)

    def refusal(self, path: str) -> str | None:
        """Why a file may not be created, changed or deleted."""
        if pattern := self._hiding_pattern(path):
            return f"hidden by the policy (paths.hidden: {pattern})"
        for layer in self._layers:
            if pattern := layer.read_only.match(path):
                return f"read-only by the policy (paths.read_only: {pattern})"
            if layer.writable is not None and not layer.writable.match(path):
                return "outside what the policy makes writable (paths.writable)"
        return None

    def folder_is_read_only(self, folder: str) -> bool:
        """True only if everything that could ever be beneath the folder is refused."""
        return any(layer.refuses_all(folder) for layer in self._layers)

    def folder_is_beside_writable(self, folder: str) -> bool:
        """True if `writable` reaches beneath the folder only where a plain name, such as `src/`, recurs there."""
        grants = (layer.writable_at_root for layer in self._layers)
        return any(grant is not None and not grant.touches(folder) for grant in grants)

    def folder_may_restrict(self, folder: str) -> bool:
        """False only if no `read_only` or `writable` rule refuses anything beneath the folder."""
        return any(layer.may_restrict(folder) for layer in self._layers)

    def _hiding_pattern(self, path: str) -> str | None:
        for layer in self._hiding:
            if pattern := layer.hiding_pattern(path):
                return pattern
        return None
