"""Losses and optimisers, which are `fn`s of patterns/training/ or of a user's rule file."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping
from typing import Any

from xdsl.ir import Operation, SSAValue

from gradlower.autodiff.draft import Draft
from gradlower.dialects.table import Effect
from gradlower.errors import Diagnostic, InputError, suggest
from gradlower.rules.builder import Builder, Settings
from gradlower.rules.evaluator import Declined, Evaluator
from gradlower.rules.library import Rules, _functions_under
from gradlower.rules.model import Function


class Formulas:
    def __init__(self, own: Rules, settings: Settings) -> None:
        files = [parsed.functions for parsed, _ in own._parsed()]
        self.by_name: Mapping[str, Function] = ChainMap(*files, _functions_under("patterns/training/"))
        self._settings, self._earlier = settings, dict[Hashable, Operation]()

    def chosen(self, flag: str, name: str, parameters: str) -> Function:
        """The `fn` that `--flag name` stands for. It must take at least these parameters."""
        names = sorted(x.removeprefix(f"{flag}_") for x in self.by_name if x.startswith(f"{flag}_"))
        if name not in names:
            raise InputError(
                f"there is no {flag} '{name}' (only {', '.join(names)}); "
                f"define `fn {flag}_{name}({parameters})` in a file for --patterns{suggest(name, names)}"
            )
        function, least = self.by_name[f"{flag}_{name}"], parameters.count(",") + 1
        if len(function.parameters) < least or (flag == "loss" and len(function.parameters) > least):
            raise fault_in(function, f"must take ({parameters})")
        return function

    def apply(self, draft: Draft, function: Function | str, *arguments: Any) -> Any:
        """Appends the formula's ops to the draft."""
        function = self.by_name[function] if isinstance(function, str) else function
        if len(function.parameters) != len(arguments):
            raise fault_in(function, f"must have {len(arguments)} parameters")
        builder = Builder(draft.facts, draft.function.location, settings=self._settings)
        try:
            found = Evaluator(builder).apply(function, arguments)
        except Declined as declined:
            raise fault_in(function, f"does not fit this model: {declined.args[0]}") from None
        values = found if isinstance(found, list) else [found]
        kept = [x for x in values if isinstance(x, SSAValue)]
        for op in draft.append(builder, kept):
            # What an optimiser works out from the step's number is the same for every weight.
            twin = self._earlier.setdefault(
                (draft, op.row, *op.operands, *op.properties.items(), *op.result_types), op
            )
            if twin is not op and op.row.effect is Effect.NONE and not set(op.results) & set(kept):
                for old, new in zip(op.results, twin.results, strict=True):
                    old.replace_all_uses_with(new)
                draft.block.erase_op(op)
        return found


def fault_in(function: Function, message: str) -> InputError:
    place = function.definition[1].span.location
    return InputError(
        Diagnostic(f"'{function.name}' {message}", None if place.file.startswith("patterns/") else place)
    )
