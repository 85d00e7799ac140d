"""`compile --verify`: runs a compiled program on its target's runtime beside its source, on seeded inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.analysis.draws import dependents, draws_among
from gradlower.api.inspection import computing_ops
from gradlower.api.references import INTERPRETER, initializes, references
from gradlower.api.rounding import SINGLE, Allowance, Nudge, Result, epsilon_of, sensitivities, widened
from gradlower.backends.backend import Backend, Reference, Runner
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import (
    entry_points,
    functions_of,
    input_names,
    output_names,
    reachable,
    returned,
    signature_key,
)
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, LoweringError, note
from gradlower.frontends.loading import Loaded
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import inline_calls

# The least float of the inputs, and the size of their unknown axes. Logarithms and labels need the first.
_ROUNDS = ((0.0, 3), (-1.0, 2), (0.0, 1))
_MOST_LISTED = 3


class Difference(NamedTuple):
    share: float  # Of what rounding explains.
    absolute: float
    place: str


def verified(compiled: Compilation, backend: Backend, loaded: Loaded, signature: str | None) -> list[str]:
    """The lines that `--verify` prints. Raises an error if a difference is more than rounding explains."""
    entries = [x for x in entry_points(loaded.module, signature) if signature_key(x) not in compiled.dropped]
    inlined = loaded.module.clone()
    inline_calls(inlined, entries := [functions_of(inlined)[x.sym_name.data] for x in entries])
    draws = draws_among(ops := computing_ops(reachable(inlined, entries)))
    reference, starts = references(loaded, entries, backend, compiled, any(draws.values()))
    unrepeatable = {op for op, is_seeded in draws.items() if not (is_seeded and reference == INTERPRETER)}
    found: list[Difference] = []
    excused: dict[str, float] = {}
    for (label, runner), start in zip(backend.runners(compiled).items(), cycle(starts)):
        comparison = _Comparison(inlined, ops, unrepeatable, set(compiled.constants), runner, start)
        random = np.random.default_rng(0)
        for (least, unknown_size), entry in product(_ROUNDS, entries):
            with np.errstate(all="ignore"):
                differences = comparison.call(entry, list(_inputs(entry, random, least, unknown_size)))
            found += (x._replace(place=f"{x.place} {label}") for x in differences)
            if found and max(found).share > 1:
                advice = note("--verify allows no more than that; nothing is written")
                raise LoweringError(Diagnostic(_described(max(found), reference), notes=(advice,)))
        excused |= comparison.excused
    if not found and not excused:
        raise LoweringError(f"--verify has nothing to compare: {reference} gives no finite output")
    lines = [f"verified{' in part' * bool(excused)}: {_described(max(found), reference)}"] if found else []
    if excused:
        rest = f" and {len(excused) - _MOST_LISTED} more" * (len(excused) > _MOST_LISTED)
        listed = ", ".join([f"{place} (off by {x:.1e})" for place, x in excused.items()][:_MOST_LISTED])
        lines.append(f"not verified, as each runtime draws its own random numbers: {listed}{rest}")
    return lines


def _described(worst: Difference, reference: str) -> str:
    return (
        f"the largest difference from {reference} is {worst.absolute:.1e}, "
        f"or {worst.share:.2g} times what rounding explains, in {worst.place}"
    )


class _Comparison:
    """A runner and its reference. Both start each call from the same variables, so errors do not add up."""

    def __init__(
        self,
        module: ModuleOp,
        ops: Sequence[Operation],
        unrepeatable: Collection[Operation],
        constants: set[str],
        runner: Runner,
        start: Callable[[], Reference],
    ) -> None:
        self._module, self._runner, self._start, self._reference = module, runner, start, start()
        self._epsilons, self._unrepeatable = {op: epsilon_of(op) for op in ops}, unrepeatable
        self._allowances: dict[str, Allowance] = {}
        self._constants = {name: x for name, x in self._reference.variables.items() if name in constants}
        self._is_first = True
        self.excused: dict[str, float] = {}  # The largest differences that chance may explain.

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Difference]:
        before = self._reference.variables
        wanted = _results(self._reference, entry, inputs)
        outputs = self._runner.call(entry, inputs)
        # A target may store a scalar with an axis, or in a narrower type.
        stored, variables = {**self._constants, **self._runner.variables}, dict(self._reference.variables)
        stored = {k: stored[k].reshape(x.shape).astype(x.dtype) for k, x in variables.items() if k in stored}
        self._reference.variables = variables | stored
        got = _by_place(entry, outputs, stored, {})

        if new := got.keys() - self._allowances.keys():
            self._allowances |= {x: Allowance(epsilon) for x, epsilon in self._precisions(entry, new).items()}
        errors = {x: self._error(x, got[x].value, wanted[x]) for x in got if _is_comparable(wanted[x].value)}
        allowed = {place: self._allowances[place].fixed(wanted[place]) for place in errors}

        def suspects() -> list[str]:
            return [place for place, error in errors.items() if error > allowed[place]]

        def nudged_results(nudge: Nudge) -> Mapping[str, Result]:
            fresh = self._start()
            fresh.variables = {name: nudge(x) for name, x in before.items()}
            return _results(fresh, entry, list(map(nudge, inputs)))

        for place in sorted(self._dependent(entry, self._unrepeatable) & errors.keys()) if suspects() else ():
            is_broken = np.isfinite(wanted[place].value).all() and not np.isfinite(got[place].value).all()
            if not is_broken and (error := errors.pop(place)) > allowed[place]:
                self.excused[place] = max(error, self.excused.get(place, 0))
        for place in errors:
            if (shape := got[place].value.shape) != (expected := wanted[place].value.shape):
                raise LoweringError(
                    f"{place} has the shape {list(shape)}, and {list(expected)} in the source"
                )
        for epsilon in {self._allowances[place].epsilon for place in suspects()}:
            places = {place for place in errors if self._allowances[place].epsilon == epsilon}
            nudged = sensitivities(nudged_results, epsilon)
            while places.intersection(suspects()) and (sensitivity := next(nudged, None)):
                above, below, margin = sensitivity
                for x in places:
                    measured = self._allowances[x].measured(wanted[x], above[x], below[x], margin)
                    allowed[x] = max(allowed[x], measured)
        self._is_first = False
        return [
            Difference(error and float(np.divide(error, allowed[place])), error, place)
            for place, error in errors.items()
        ]

    def _error(self, place: str, got: Array, wanted: Result) -> float:
        """The largest error. LiteRT clamps infinities, so only the source's finite values count."""
        if got.shape != wanted.value.shape:
            return np.inf
        error = self._allowances[place].beyond_storage(widened(got) - widened(wanted.value), wanted)
        if got.dtype.kind in "iu":  # A float cannot tell all large integers apart.
            error = np.maximum(error, got != wanted.value)
        return float(np.where(np.isnan(error), np.inf, error)[np.isfinite(wanted.value)].max())

    def _precisions(self, entry: FuncOp, places: set[str]) -> dict[str, float]:
        """Each place's machine epsilon. A type narrower than f32 counts only for what depends on it."""
        found = dict.fromkeys(places, min(SINGLE, max(self._epsilons.values(), default=SINGLE)))
        for epsilon in sorted({x for x in self._epsilons.values() if x > SINGLE}):
            narrow = {op for op, x in self._epsilons.items() if x == epsilon}
            found |= dict.fromkeys(places & self._dependent(entry, narrow), epsilon)
        return found

    def _dependent(self, entry: FuncOp, sources: Collection[Operation]) -> set[str]:
        """The places whose values after this call depend on these ops."""
        ops = (op for op in entry.body.ops if self._is_first or not initializes(op))
        found = dependents(self._module, ops, sources)
        outputs = zip(output_names(entry), returned(entry), strict=True)
        return {_output(entry, name) for name, value in outputs if value in found} | {
            _variable(entry, name) for name in found if isinstance(name, str)
        }


def _is_comparable(wanted: Array) -> bool:
    return wanted.dtype.kind not in "OS" and bool(np.isfinite(wanted).any())


def _output(entry: FuncOp, name: str) -> str:
    return f"'{name}' of '{signature_key(entry)}'"


def _variable(entry: FuncOp, name: str) -> str:
    return f"the variable '{name}' after '{signature_key(entry)}'"


def _results(reference: Reference, entry: FuncOp, inputs: Sequence[Array]) -> dict[str, Result]:
    before = reference.variables
    return _by_place(entry, reference.call(entry, inputs), reference.variables, before)


def _by_place(
    entry: FuncOp, outputs: Sequence[Array], after: Mapping[str, Array], before: Mapping[str, Array]
) -> dict[str, Result]:
    results = {_output(entry, name): Result(x) for name, x in zip(output_names(entry), outputs, strict=True)}
    return results | {_variable(entry, name): Result(x, before.get(name)) for name, x in after.items()}


def _inputs(entry: FuncOp, random: np.random.Generator, least: float, unknown_size: int) -> Iterator[Array]:
    for name, argument in zip(input_names(entry), entry.args, strict=True):
        tensor = Tensor.of_type(argument.type)
        shape = [unknown_size if isinstance(size, Size) else size for size in tensor.dims]
        stored = getattr(tensor.dtype.attribute, "element", None)
        if stored and stored.data in ("INT8", "UINT8", "INT16"):
            yield random.integers(0, 128, shape).astype(stored.data.lower())
        elif not tensor.dtype.is_numeric:
            raise InputError(f"--verify cannot make up the input '{name}', which is {argument.type}")
        elif tensor.dtype.kind in ("int", "bool"):  # 0 and 1 are good as labels, indices and counts.
            yield random.integers(0, 2, shape).astype(tensor.dtype.numpy)
        else:
            yield random.uniform(least, 1, shape).astype(tensor.dtype.numpy)
