"""Checks a module before any pass relies on it."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import DiagnosticException

from gradlower.analysis.facts import Facts
from gradlower.dialects.equivalents import REGION_OPS, check_regions
from gradlower.dialects.functions import callees, functions_of
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, op_name
from gradlower.dialects.sizes import IllTyped
from gradlower.errors import Diagnostic, InputError
from gradlower.rules.builder import Builder
from gradlower.rules.evaluator import infer_by_raising


def verify(module: ModuleOp) -> None:
    """Raises one error that lists every ill-formed op."""
    if faults := _faults(module):
        raise InputError(*faults)


def _faults(module: ModuleOp) -> list[Diagnostic]:
    verifier = _Verifier(module)
    verifier.check_block(module.body.block, set())
    return verifier.faults


class _Verifier:
    def __init__(self, module: ModuleOp) -> None:
        self._functions = {op.sym_name.data for op in module.ops if isinstance(op, FuncOp)}
        self._definitions = functions_of(module)
        self._facts = Facts()
        self._sound_builtins: set[Hashable] = set()
        self.faults: list[Diagnostic] = []

    def check_block(self, block: Block, outer: set[SSAValue]) -> None:
        defined = outer | set(block.args)
        for op in block.ops:
            try:
                if not defined.issuperset(op.operands):
                    raise IllTyped("uses a value before its definition")
                self._check_op(op)
            except IllTyped as error:
                self.faults.append(at_op(op, f"'{op_name(op)}' {error}"))
            if isinstance(op, ModuleOp):  # It has function names of its own.
                self.faults += _faults(op)
            elif op.regions and (
                _has_own_verifier(op) or isinstance(op, FuncOp) or op_name(op) in REGION_OPS
            ):
                for region in op.regions:
                    self._check_region(region, set() if isinstance(op, FuncOp) else defined)
            defined.update(op.results)

    def _check_region(self, region: Region, outer: set[SSAValue]) -> None:
        """Order is checked within a block. Which block dominates another is not."""
        values = {
            block: {*block.args, *(x for op in block.ops for x in op.results)} for block in region.blocks
        }
        for block in region.blocks:
            self.check_block(block, outer.union(*(x for other, x in values.items() if other is not block)))

    def _check_op(self, op: Operation) -> None:
        if isinstance(op, TableOp):
            if op.regions or op.successors:
                raise IllTyped("takes no regions")
            self._facts.infer(op)
            if op.row.shape is None and not op.row.is_tf:
                self._check_builtin(op)
        elif isinstance(op, FuncOp) and not op.is_declaration:
            self._check_function(op)
        elif isinstance(op, ReturnOp):
            function = op.parent_op()
            if not isinstance(function, FuncOp) or op.next_op is not None:
                raise IllTyped("belongs at the end of a function")
            if (given := tuple(op.operand_types)) != (declared := function.function_type.outputs.data):
                raise IllTyped(f"gives ({_listed(given)}), but the function returns ({_listed(declared)})")
        elif op_name(op) in REGION_OPS:
            check_regions(op)
        elif _has_own_verifier(op):
            try:
                op.verify_()
            except DiagnosticException as error:
                raise IllTyped(f"is ill-formed: {' '.join(str(error).split())}") from None
        for name in callees(op):
            if name not in self._functions:
                raise IllTyped(f"refers to the function '{name}', which is not there")

    def _check_builtin(self, op: TableOp) -> None:
        """Raising is slow, and a model repeats its ops. Equal types are mostly one object."""
        values = (*op.operands, *op.results)
        if any(self._facts[x].dtype.name.startswith("!quant.") for x in values):
            return  # No `tf` op says what it means.
        key = op.row, tuple(op.attrs.values()), tuple((id(x.type), id(self._facts[x].value)) for x in values)
        if key not in self._sound_builtins:
            op.with_declared(infer_by_raising(op, Builder(self._facts, None)))
            self._sound_builtins.add(key)

    def _check_function(self, function: FuncOp) -> None:
        if self._definitions.get(function.sym_name.data, function) is not function:
            raise IllTyped(f"'{function.sym_name.data}' is defined twice")
        if tuple(argument.type for argument in function.args) != function.function_type.inputs.data:
            raise IllTyped("has arguments that differ from its type")
        if len(function.body.blocks) == 1 and not isinstance(function.body.block.last_op, ReturnOp):
            raise IllTyped("must end with a return")


def _has_own_verifier(op: Operation) -> bool:
    return isinstance(op, IRDLOperation) and op.dialect_name() not in ("builtin", "func")


def _listed(types: tuple[object, ...]) -> str:
    return ", ".join(map(str, types))
