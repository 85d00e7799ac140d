"""Runs a program with NumPy. A primitive runs its kernel; any other op runs what its rule lowers it to."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import Array
from gradlower.dialects.equivalents import use_equivalents
from gradlower.dialects.functions import functions_of, only_block
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, create_op, op_name
from gradlower.dialects.sizes import IllTyped, product
from gradlower.dialects.table import KERNEL_FAULTS, rounded
from gradlower.dialects.tensor import MAX_RANK, Tensor
from gradlower.errors import InputError, LoweringError
from gradlower.rules.adoption import adopt, how_to_declare
from gradlower.rules.builder import Settings
from gradlower.rules.driver import Stage, Walk, reasons
from gradlower.rules.library import Rules, builtin_rules, raising_rules

_MAX_CALL_DEPTH = 64
_MAX_TENSOR_BYTES = 1 << 31


class Interpreter:
    """Holds the variables, so that calls build on each other as they do on a device."""

    def __init__(self, module: ModuleOp, rules: Rules | None = None, fast_math: bool = False) -> None:
        self.variables: dict[str, Array] = {}
        self.initialisers_run: set[str] = set()
        use_equivalents(module)
        self._functions = functions_of(module)
        adopt(module, rules or Rules())
        own = (rules or Rules()).where(lambda rule: rule.is_reversed or not rule.is_pair)
        meanings = own + raising_rules() + builtin_rules("lower")
        self._meanings = meanings.where(lambda rule: rule.pattern.row.kernel is None)
        self._settings = Settings(fast_math)
        self._expansions: dict[Hashable, Block] = {}
        self._stack: list[Operation | None] = []  # The op at which each active function is.
        self._sites: dict[Hashable, int] = {}

    @property
    def site(self) -> int:
        """A number for the op that is running, which tells its callers apart as inlining would."""
        return self._sites.setdefault(tuple(self._stack), len(self._sites))

    def call(self, name: str, arguments: Sequence[Array]) -> list[Array]:
        if name not in self._functions:
            raise ValueError(f"the function '{name}' is declared but has no body")
        if len(self._stack) == _MAX_CALL_DEPTH:
            raise ValueError(f"calls nest more than {_MAX_CALL_DEPTH} deep")
        self._stack.append(None)
        try:
            return self._run(only_block(self._functions[name]), arguments)
        finally:
            self._stack.pop()

    def _run(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        values: dict[SSAValue, Array] = dict(zip(block.args, arguments, strict=True))
        uses_left: dict[SSAValue, int] = {}
        for op in block.ops:
            operands = [values[operand] for operand in op.operands]
            if isinstance(op, ReturnOp):
                return operands
            if block.parent:  # An expansion stands for the op that it was made of.
                self._stack[-1] = op
            for operand in op.operands:  # Memory follows the live values, not the length of the program.
                uses_left[operand] = (uses_left.get(operand) or operand.uses.get_length()) - 1
                if not uses_left[operand]:
                    del values[operand]
            try:
                values.update(zip(op.results, self._execute(op, operands), strict=True))
            except KERNEL_FAULTS as fault:
                raise InputError(at_op(op, f"'{op_name(op)}' fails on these inputs: {fault}")) from None
            except MemoryError:
                raise InputError(at_op(op, f"'{op_name(op)}' needs more memory than there is")) from None
        raise IllTyped("a function must end with a return")

    def _execute(self, op: Operation, operands: list[Array]) -> list[Array]:
        if isinstance(op, CallOp):
            return self.call(op.callee.string_value(), operands)
        if not isinstance(op, TableOp):
            message = f"cannot run '{op_name(op)}': gradlower does not know this op"
            raise LoweringError(at_op(op, message, [how_to_declare(op)]))
        if "absent" in op.row.families:  # Raising drops the operand, so nothing reads this.
            return [np.empty(0)]
        declared = [Tensor.of_type(result.type) for result in op.results]
        _check_sizes(op, declared)
        if op.row.kernel is None:
            return self._run(self._expansion(op, operands), operands)
        arrays = op.row.evaluate(operands, op.attrs, self)
        # A broadcast takes no memory until it is read, so it can come out at any size.
        _check_sizes(op, [Tensor(tensor.dtype, x.shape) for x, tensor in zip(arrays, declared, strict=True)])
        return [rounded(x, tensor.dtype) for x, tensor in zip(arrays, declared, strict=True)]

    def _expansion(self, op: TableOp, operands: list[Array]) -> Block:
        """`op` lowered for operands of these shapes, with those that could be axes or sizes as constants."""
        constants = [x if x.dtype.kind == "i" and x.size <= 2 * MAX_RANK else None for x in operands]
        key = op, tuple(x.shape for x in operands), tuple(x if x is None else x.tobytes() for x in constants)
        if key not in self._expansions:
            self._expansions[key] = self._lowered(op, operands, constants)
        return self._expansions[key]

    def _lowered(self, op: TableOp, operands: list[Array], constants: list[Array | None]) -> Block:
        block, facts = Block(arg_types=op.operand_types), Facts()
        for argument, array, constant in zip(block.args, operands, constants, strict=True):
            declared = facts[argument]
            facts[argument] = Tensor(declared.dtype, array.shape, constant, declared.holds)
        root = create_op(op.row, block.args, op.attrs, op.result_types, op.location)
        block.add_ops([root, ReturnOp(*root.results)])
        Walk(Stage(self._meanings, refines_signature=True), self._settings, facts).run(block)
        if root.parent is not None and root.row is op.row:
            notes = reasons(root, self._meanings, self._settings, facts)
            notes += [how_to_declare(op)] if op.row.native and not op.row.formula else []
            raise LoweringError(at_op(op, f"cannot run '{op.name}': no rule gives its meaning here", notes))
        return block


def _check_sizes(op: TableOp, results: Sequence[Tensor]) -> None:
    for tensor in results:
        if tensor.is_static and product(tensor.dims) * tensor.dtype.numpy.itemsize > _MAX_TENSOR_BYTES:
            message = (
                f"'{op.name}' gives a {tensor}, and a tensor may take {_MAX_TENSOR_BYTES >> 30} GB when run"
            )
            raise InputError(at_op(op, message))
