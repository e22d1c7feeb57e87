"""Gives a function a spec's options as its keywords, for Python, for `help` and for type checkers alike."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from nlmeval.specs.spec import Spec

P = ParamSpec("P")
S = TypeVar("S", bound=Spec)
R = TypeVar("R")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


# The three differ only in how many arguments come before the spec, which type checkers cannot leave open.
def options_after_one(spec: Callable[P, S]) -> Callable[[Callable[[A, S], R]], Callable[Concatenate[A, P], R]]:
    return lambda function: _with_keywords(function, spec)


def options_after_two(spec: Callable[P, S]) -> Callable[[Callable[[A, B, S], R]], Callable[Concatenate[A, B, P], R]]:
    return lambda function: _with_keywords(function, spec)


def options_after_three(
    spec: Callable[P, S],
) -> Callable[[Callable[[A, B, C, S], R]], Callable[Concatenate[A, B, C, P], R]]:
    return lambda function: _with_keywords(function, spec)


def _with_keywords(function: Callable[..., R], spec: Any) -> Callable[..., R]:
    signature = inspect.signature(function)
    *arguments, _ = signature.parameters.values()
    names = {argument.name for argument in arguments}

    @wraps(function)
    def call(*positional: object, **keywords: object) -> R:
        named = {name: value for name, value in keywords.items() if name in names}
        options = {name: value for name, value in keywords.items() if name not in names}
        bound = signature.replace(parameters=arguments).bind(*positional, **named)
        return function(*bound.args, spec(**options))

    offered = [option for option in spec.options() if option.help]
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(option.alias, keyword, default=option.store(option.default)) for option in offered]
    call.__signature__ = signature.replace(parameters=[*arguments, *parameters])  # type: ignore[attr-defined]
    described = [f"{option.alias}: {option.help}" for option in offered]
    call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *described])
    return call
