"""Describes a module's public API as lines, such that what breaks no caller only adds lines."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

PROTOCOLS = {"__enter__", "__exit__", "__iter__", "__len__", "__getitem__", "__call__"}


def _is_public(name: str) -> bool:
    return not name.startswith("_")


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "knnd"


def _signature(title: str, function: Callable[..., Any], is_method: bool = False) -> Iterator[str]:
    """Each option has a line of its own, since their order means nothing."""
    needed = []
    for parameter in list(inspect.signature(function).parameters.values())[is_method:]:
        bare = parameter.replace(annotation=parameter.empty)
        if bare.kind == bare.KEYWORD_ONLY and bare.default is not bare.empty:
            yield f"{title} option {bare}"
        else:
            needed.append(bare)
    yield f"{title}{inspect.Signature(needed)}"


def _assigned(method: Callable[..., Any]) -> Iterator[str]:
    """The attributes that it gives to `self`."""
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def _class(title: str, kind: type, public: set[type], is_made_by_users: bool) -> Iterator[str]:
    yield f"{title} class"
    for base in kind.__mro__[1:]:
        is_direct = any(base in each.__bases__ for each in kind.__mro__ if _is_ours(each))
        if base in public or (is_direct and not _is_ours(base) and base is not object):
            yield f"{title} is a {base.__module__.partition('.')[0]} {base.__name__}"
    if is_made_by_users:
        yield from _signature(title, kind.__init__, is_method=True)

    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for field in fields:
        if _is_public(field.name):
            yield f"{title}.{field.name} field{', by keyword' if field.kw_only else ''}"

    ours = filter(_is_ours, reversed(kind.__mro__))
    members = {name: each for base in ours for name, each in vars(base).items()}
    for name in members.keys() - {field.name for field in fields}:
        member = members[name]
        if inspect.isfunction(member) and not fields:
            yield from (f"{title}.{it} attribute" for it in _assigned(member) if _is_public(it))
        if not _is_public(name) and name not in PROTOCOLS:
            continue
        if isinstance(member, property | cached_property):
            yield f"{title}.{name} attribute"
        elif callable(bound := getattr(kind, name)):
            yield from _signature(f"{title}.{name}", bound, inspect.isfunction(member))
        else:
            yield f"{title}.{name} = {member!r}"


def lines_of(module: ModuleType, made_by_the_package: set[type]) -> set[str]:
    """The constructors of those classes are private."""
    named = {name: getattr(module, name) for name in module.__all__}
    public = {each for each in named.values() if isinstance(each, type)}
    lines: set[str] = set()
    for name, each in named.items():
        title = f"{module.__name__}.{name}"
        if each.__name__ != name:
            lines.add(f"{title} = {each.__name__}")
        elif isinstance(each, type):
            lines.update(_class(title, each, public, each not in made_by_the_package))
        else:
            lines.update(_signature(title, each))
    return lines
