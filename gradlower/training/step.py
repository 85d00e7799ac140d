"""`train` and `evaluate`, round a forward function of `tf` ops that reads its weights from variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_accessed
from gradlower.autodiff.activity import is_float
from gradlower.autodiff.control import PULLBACKS
from gradlower.autodiff.draft import Draft, without_value
from gradlower.autodiff.sweep import Differentiator, Sweep
from gradlower.dialects.dtypes import F32, I32, Array, DType
from gradlower.dialects.functions import Interface, input_names, name_attributes, returned, terminator
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import in_family, op_name
from gradlower.dialects.sizes import Shape, Size
from gradlower.dialects.state import assign_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, LoweringError
from gradlower.passes.compilation import Options
from gradlower.rules.model import Function
from gradlower.training.formulas import Formulas, fault_in
from gradlower.training.forward import Variables, read_before
from gradlower.training.heads import logits_of
from gradlower.training.ranges import RANGES
from gradlower.training.recipe import Recipe
from gradlower.training.source import ops_behind

_USUAL_RATE = 0.001


class Batch:
    """The forward function on a batch, and the loss of its labels."""

    def __init__(
        self, forward: FuncOp, head: int, formulas: Formulas, recipe: Recipe, sample_weights: bool
    ) -> None:
        self.draft = draft = Draft(forward.sym_name.data, forward.location)
        self._formulas, self._recipe, self._names = formulas, recipe, input_names(forward)
        copies = draft.copy(forward, draft.arguments_like(forward.args))
        self.results = [copies[value] for value in returned(forward)]
        self._interface = Interface([x.index for x in forward.args if _has_open_rows(x)], [])
        loss = formulas.chosen("loss", recipe.loss, "y, output")
        output = self.results[head]
        if not draft.facts[output].shape:
            raise InputError(
                at_op(forward, "the output for the loss must have a known rank and a batch axis")
            )
        self._prediction = logits_of(draft, output) if loss.parameters[1] == "logits" else output
        sizes, is_sparse = draft.facts[self._prediction].dims, loss.parameters[0] == "labels"
        self._y = self._input("y", I32, sizes[:-1]) if is_sparse else self._input("y", F32, sizes)
        self._weights = [self._input("sample_weight", F32, sizes[:1])] if sample_weights else []
        self.loss = self._mean("mean_loss", loss)

    def evaluate(self) -> FuncOp:
        metric = self._formulas.by_name.get(f"accuracy_{self._recipe.loss}")
        metrics = {"accuracy": self._mean("mean_metric", metric)} if metric else {}
        self._interface = self._interface._replace(is_last=True)  # Micro's other modes keep their numbers.
        return self.finished({"loss": self.loss, **metrics})

    def finished(self, results: Mapping[str, SSAValue]) -> FuncOp:
        function = self.draft.function
        self.draft.finish(list(results.values()))
        function.arg_attrs, function.res_attrs = name_attributes(self._names), name_attributes(list(results))
        self._interface.mark(function)
        return function

    def _input(self, name: str, dtype: DType, sizes: Shape) -> SSAValue:
        """LiteRT takes an input of any shape, which would then broadcast. A reshape counts its elements."""
        self._names.append(name)
        argument = self.draft.argument((tensor := Tensor(dtype, sizes)).type)
        if tensor.is_static:
            return argument
        self._interface = self._interface._replace(
            any_shape=[*self._interface.any_shape, len(self._names) - 1]
        )
        builder = self.draft.builder()
        self.draft.append(builder, [shaped := builder.op("tf.Reshape", argument, list(sizes))])
        return shaped

    def _mean(self, mean: str, formula: Function) -> SSAValue:
        values = self._formulas.apply(self.draft, formula, self._y, self._prediction)
        if not isinstance(values, SSAValue) or (tensor := self.draft.facts[values]).dtype is not F32:
            raise fault_in(formula, "must give one tensor of f32")
        if self._weights and not tensor.shape:
            raise fault_in(formula, "must give a value for each row, for --sample-weights")
        result: SSAValue = self._formulas.apply(self.draft, mean, values, self._weights)
        return result


def _has_open_rows(value: SSAValue) -> bool:
    return any(isinstance(size, Size) for size in (Tensor.of_type(value.type).shape or ())[:1])


def gradients(
    batch: Batch, module: ModuleOp, names: Sequence[str], options: Options
) -> dict[str, tuple[SSAValue, SSAValue]]:
    """The value of each of these variables, and the loss's gradient for it."""
    draft = batch.draft
    reads = {
        name: op for op in draft.ops if in_family(op, "read") and (name := variable_accessed(op)) in names
    }
    sweep = Sweep(Differentiator(module, draft.function, options, PULLBACKS), draft, [])
    sweep.active.update(op.results[0] for op in reads.values())
    ops = [op for op in draft.ops if not (in_family(op, "read") and op.results[0] in sweep.active)]
    builder = draft.builder()
    draft.append(builder, [one := builder.value(1, F32)])
    sweep.run(ops, [(batch.loss, one)])
    found: dict[str, tuple[SSAValue, SSAValue]] = {}
    for name in names:
        if (gradient := sweep.gradient(value := reads[name].results[0])) is None:
            raise _cut_off(name, value, batch, sweep)
        found[name] = value, gradient
    return found


def _cut_off(name: str, weight: SSAValue, batch: Batch, sweep: Sweep) -> LoweringError:
    """The error for a weight whose every way to the loss ends at a step, such as ROUND or ARG_MAX."""
    on_the_way, reached = ops_behind([batch.loss]), {weight}
    culprit: Operation = batch.draft.function
    for op in (op for op in batch.draft.ops if op in on_the_way and reached.intersection(op.operands)):
        if op.name != "tf.Shape" and any(x in reached and is_float(x) for x in op.operands):
            culprit = op
            if any(map(sweep.gradient, op.results)):
                break
            reached.update(x for x in op.results if x in sweep.active)
    return LoweringError(
        at_op(culprit, f"'{op_name(culprit)}' has no gradient, so '{name}' could never learn")
    )


class _Settings(dict[str, Any]):
    """An optimiser's `how`, which notes what the formula reads."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings)
        self.unread = {name for name in ("momentum", "weight_decay") if settings[name] is not None}

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)


class Update:
    """Appends an optimiser's step to a draft, and adds its state to `variables`."""

    def __init__(self, draft: Draft, formulas: Formulas, recipe: Recipe, variables: Variables) -> None:
        self._draft, self._formulas, self._variables = draft, formulas, variables
        self._optimizer = formulas.chosen("optimizer", recipe.optimizer, "w, g, how")
        self._period = int(recipe.accumulate or 1)
        rate = recipe.learning_rate
        if rate is None:
            usual = formulas.by_name.get(f"rate_of_{recipe.optimizer}")
            rate = formulas.apply(draft, usual) if usual else _USUAL_RATE
        calls = self._state("optimizer/iteration", np.zeros((), np.int32))
        self._assign(calls, draft.incremented(calls))
        self._due = formulas.apply(draft, "is_due", calls, self._period) if self._period > 1 else None
        self._how = _Settings(
            rate=self._state("optimizer/learning_rate", np.array(rate, np.float32)),
            step=formulas.apply(draft, "update_number", calls, self._period),
            momentum=recipe.momentum and float(recipe.momentum),
            weight_decay=recipe.weight_decay and float(recipe.weight_decay),
        )

    def apply(self, name: str, weight: SSAValue, gradient: SSAValue) -> None:
        draft, trained = self._draft, self._variables.trained[name]
        zeros = np.zeros(trained.shape, trained.dtype)  # Unlike those of `zeros_like`, these take no memory.
        if self._due:
            total = self._state(f"optimizer/{name}/gradient_accumulator", zeros)
            gradient, kept = self._formulas.apply(
                draft, "accumulated", total, gradient, self._due, self._period
            )
            self._assign(total, kept)
        slots = [f"optimizer/{name}/{slot}" for slot in self._optimizer.parameters[3:]]
        before = [weight, *(self._state(slot, zeros) for slot in slots)]
        after = self._formulas.apply(draft, self._optimizer, weight, gradient, self._how, *before[1:])
        after = after if isinstance(after, list) else [after]
        like = without_value(draft.facts[weight]).type
        if len(after) != len(before) or not all(isinstance(x, SSAValue) and _fits(x, like) for x in after):
            raise fault_in(
                self._optimizer, "must give the new weight and then each new slot, in the weight's shape"
            )
        for flag in sorted(self._how.unread):
            raise fault_in(self._optimizer, f"has no use for --{flag.replace('_', '-')}; leave that out")
        for variable, old, new in zip([name, *slots], before, after, strict=True):
            if new is old and old is not weight and not old.first_use:
                del self._variables.others[variable]
            else:
                self._assign(
                    old, draft.emit("tf.SelectV2", [self._due, new, old], [like])[0] if self._due else new
                )

    def widen_ranges(self, tensors: Sequence[SSAValue]) -> None:
        ranges = self._state(RANGES, self._variables.others[RANGES])
        self._assign(ranges, self._formulas.apply(self._draft, "widened_ranges", ranges, list(tensors)))

    def _state(self, name: str, initial: Array) -> SSAValue:
        self._variables.others[name] = initial
        return read_before(terminator(self._draft.function), name, initial)

    def _assign(self, read: SSAValue, value: SSAValue) -> None:
        assert isinstance(read.owner, Operation)
        assignment = assign_op(read.owner.operands[0], value)
        assignment.location = self._draft.function.location
        self._draft.block.insert_op_before(assignment, terminator(self._draft.function))


def _fits(value: SSAValue, type: object) -> bool:
    """A gradient's sizes may be open where the weight's are not."""
    given, wanted = Tensor.of_type(value.type), Tensor.of_type(type)  # type: ignore[arg-type]
    return given.dtype is wanted.dtype and (not given.is_static or given.shape == wanted.shape)
