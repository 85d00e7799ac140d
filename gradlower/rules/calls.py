"""How a rule calls a helper, which is a Python function.

A helper's annotations say what it gets for a tensor: `Tensor` is what is known about it, `SSAValue` and `Any`
the value itself, and anything else its constant as plain numbers. A first `Builder` parameter is supplied.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from gradlower.dialects.sizes import Size, Unknown
from gradlower.rules.builder import VALUE_TYPES, Builder

_SEQUENCES = (tuple, list, range)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def context_free(function: _Function) -> _Function:
    """Declares that a helper looks at no value's producer or users, although it gets values or the builder.

    Any other helper that gets one is taken to do so, which keeps its rule's outcome from being cached.
    """
    vars(function)["is_context_free"] = True
    return function


def as_lists(value: Any) -> Any:
    """Rules know one kind of sequence."""
    if type(value) not in _SEQUENCES:
        return value
    return [as_lists(item) if type(item) in _SEQUENCES else item for item in value]


class Helper:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        code = function.__code__
        has_rest = bool(code.co_flags & inspect.CO_VARARGS)
        kinds = [function.__annotations__[name] for name in code.co_varnames[: code.co_argcount + has_rest]]
        self._wants_builder = kinds[:1] == ["Builder"]
        self._kinds = kinds[self._wants_builder :]
        self._is_context_free = hasattr(function, "is_context_free")
        self.fewest = len(self._kinds) - has_rest - len(function.__defaults__ or ())
        self.most = math.inf if has_rest else len(self._kinds)

    def __call__(self, builder: Builder, arguments: Sequence[Any]) -> Any:
        last = len(self._kinds) - 1
        passed = [_converted(x, self._kinds[min(i, last)], builder) for i, x in enumerate(arguments)]
        if not self._is_context_free and (self._wants_builder or _holds_value(passed)):
            builder.facts.context_reads += 1
        return as_lists(self.function(builder, *passed) if self._wants_builder else self.function(*passed))


class CallersHelper:
    """A function from `load_rules(helpers=...)`. It gets a tensor as an SSAValue, and the rest as it is."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.fewest, self.most = name, 0, math.inf
        self._function = function
        with suppress(ValueError):  # Some built-in functions have no signature.
            parameters = inspect.signature(function).parameters.values()
            positional = [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
            self.fewest = sum(x.default is x.empty for x in positional)
            self.most = math.inf if any(x.kind is x.VAR_POSITIONAL for x in parameters) else len(positional)

    def __call__(self, builder: Builder, arguments: Sequence[Any]) -> Any:
        builder.facts.context_reads += 1  # Nothing says that it gives the same answer twice.
        if not all(_is_settled(x) for x in arguments):
            raise Unknown(f"'{self.name}' would get a size that is not known until run time")
        try:
            found = self._function(*arguments)
        except Exception as error:
            raise ValueError(f"the helper '{self.name}' raised {error!r}") from error
        return as_lists(found.tolist() if isinstance(found, np.ndarray | np.generic) else found)


def _is_settled(value: Any) -> bool:
    return all(map(_is_settled, value)) if type(value) is list else not isinstance(value, Size)


def _converted(argument: Any, kind: str, builder: Builder) -> Any:
    if kind == "list[Tensor]":
        return [_converted(item, "Tensor", builder) for item in argument]
    if type(argument) not in VALUE_TYPES:
        if kind in ("Tensor", "SSAValue"):
            raise TypeError(f"expected a tensor, not {argument!r}")
        return argument
    if kind in ("SSAValue", "Any"):
        return argument
    return builder.facts[argument] if kind == "Tensor" else builder.facts[argument].array.tolist()


def _holds_value(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    return not VALUE_TYPES.isdisjoint(kinds) or (
        list in kinds and any(_holds_value(x) for x in items if type(x) is list)
    )
