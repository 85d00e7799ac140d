"""The Python functions that rules call: every public function of the modules here.

A helper's annotations say what it gets for a tensor: `Tensor` is what is known about it, `SSAValue` and `Any`
the value itself, and anything else its constant as plain numbers. A first `Builder` parameter is supplied.
A helper that looks at a value's users or producer must name `SSAValue`, or its answer is remembered.
Raising Unknown makes the rule decline. A trailing underscore is not part of the name.
"""

from __future__ import annotations

import inspect
import math
import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from gradlower.rules.builder import VALUE_TYPES, Builder


def as_lists(value: Any) -> Any:
    """Rules know one kind of sequence."""
    return [as_lists(item) for item in value] if type(value) in (tuple, list, range) else value


class Helper:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        code = function.__code__
        has_rest = bool(code.co_flags & inspect.CO_VARARGS)
        kinds = [function.__annotations__[name] for name in code.co_varnames[: code.co_argcount + has_rest]]
        self._wants_builder = kinds[:1] == ["Builder"]
        self._kinds = kinds[self._wants_builder :]
        self._looks_around = any("SSAValue" in kind for kind in kinds)
        self.fewest = len(self._kinds) - has_rest - len(function.__defaults__ or ())
        self.most = math.inf if has_rest else len(self._kinds)

    def __call__(self, builder: Builder, arguments: Sequence[Any]) -> Any:
        builder.facts.looks_around += self._looks_around
        last = len(self._kinds) - 1
        passed = [_converted(x, self._kinds[min(i, last)], builder) for i, x in enumerate(arguments)]
        return as_lists(self.function(builder, *passed) if self._wants_builder else self.function(*passed))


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


HELPERS = {
    name.removesuffix("_"): Helper(function)
    for module in (import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
}
