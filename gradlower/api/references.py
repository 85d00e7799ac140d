"""What `--verify` runs the source on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.api.inspection import computing_ops, is_flex
from gradlower.backends.backend import Backend, Reference
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import callees, functions_of, signature_key
from gradlower.frontends.loading import Loaded
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import is_call
from gradlower.rules.library import builtin_rules, raising_rules

INTERPRETER = "the interpreter"


class _Stateful:
    """A `Reference` round a function that updates the variables that it is given."""

    def __init__(
        self,
        run: Callable[[FuncOp, Sequence[Array], dict[str, Array]], list[Array]],
        variables: Mapping[str, Array],
    ) -> None:
        self._run, self.variables = run, variables

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        self.variables = dict(self.variables)
        return self._run(entry, inputs, self.variables)


def references(
    loaded: Loaded, entries: Sequence[FuncOp], backend: Backend, compiled: Compilation, has_seeded_draws: bool
) -> tuple[str, Sequence[Callable[[], Reference]]]:
    """The reference's name, and what starts it: once for each way of running it that rounds differently."""
    has_flex = any(map(is_flex, computing_ops(list(functions_of(loaded.module).values()))))
    if loaded.tflite and not has_flex and (found := backend.source_runners(loaded.tflite)):
        return "the source on LiteRT", found
    # Where the target draws other numbers than TensorFlow, only the interpreter can draw the same ones.
    # A seeded stream needs it too: TensorFlow cannot go back in one to repeat a call.
    if (tensorflow := loaded.tensorflow) and not compiled.notices and not has_seeded_draws:
        initial = {name: np.asarray(x.numpy()) for name, x in tensorflow.variables().items()}
        return "TensorFlow", [
            partial(_Stateful, lambda entry, *rest: tensorflow.call(signature_key(entry), *rest), initial)
        ]
    # The user's rules are under test too, wherever gradlower knows the op's meaning without them.
    meanings = builtin_rules("lower") + raising_rules()
    needed = compiled.options.rules.where(lambda rule: not meanings.for_op(rule.pattern.row))
    arguments = loaded.module, needed + backend.generator, compiled.options.fast_math
    return INTERPRETER, [_started(kind(*arguments), entries) for kind in backend.interpreters(loaded.module)]


def _started(interpreter: Interpreter, entries: Sequence[FuncOp]) -> Callable[[], Reference]:
    initializers = (x for entry in entries for op in entry.body.ops if initializes(op) for x in callees(op))
    for name in dict.fromkeys(initializers):
        interpreter.initialisers_run.add(name)
        interpreter.call(name, [])

    def run(entry: FuncOp, inputs: Sequence[Array], variables: dict[str, Array]) -> list[Array]:
        interpreter.variables = variables
        return interpreter.call(entry.sym_name.data, inputs)

    return partial(_Stateful, run, interpreter.variables)


def initializes(op: Operation) -> bool:
    """Whether an op, of any dialect, runs a function once before the first signature."""
    return bool(callees(op)) and not op.operands and not op.results and not is_call(op)
