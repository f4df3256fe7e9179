"""Checks plain data against the official SDKs' types, more strictly than the SDKs do: unknown keys are faults."""

from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


@cache
def fields(kind):
    marked = get_type_hints(kind, include_extras=True)
    return get_type_hints(kind), {name for name, hint in marked.items() if get_origin(hint) is Required}


def conforms(value, kind):
    origin, parameters = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return True
    if origin in (Union, UnionType):
        return any(conforms(value, choice) for choice in parameters)
    if origin is Literal:
        return value in parameters
    if is_typeddict(kind):
        hints, required = fields(kind)
        known = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return known and all(conforms(item, hints[name]) for name, item in value.items())
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(conforms(item, parameters[1]) for item in value.values())
    if origin in (list, Iterable):
        return isinstance(value, list) and all(conforms(item, parameters[0]) for item in value)
    return type(value) is kind
