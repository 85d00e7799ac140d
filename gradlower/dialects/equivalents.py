"""Ops outside the table that have an equivalent in it: region control flow and `arith.constant`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.attributes import decode_dense
from gradlower.dialects.dtypes import BOOL, I32
from gradlower.dialects.functions import callee_attributes, functions_of
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, create_op, discardable_attributes, op_name
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, plural

REGION_OPS = ("tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion")


def arith_constant(op: Operation) -> Tensor | None:
    """The value of an `arith.constant`, if it is a tensor of numbers."""
    if isinstance(op, TableOp) or op_name(op) != "arith.constant" or len(op.results) != 1:
        return None
    value = op.properties.get("value", op.attributes.get("value"))
    if not isinstance(value, DenseIntOrFPElementsAttr) or not isinstance(value.type, TensorType):
        return None
    constant = decode_dense(value)
    return constant if constant.value is not None and value.type == op.results[0].type else None


def use_equivalents(module: ModuleOp) -> None:
    """Outlines each region of `REGION_OPS` into a function, and makes `arith.constant` a `tf.Const`."""
    while ops := list(_replaceable(module)):  # An outlined region may hold more.
        for op in ops:
            if constant := arith_constant(op):
                new = create_op(row_named("tf.Const"), [], {"value": constant}, op.result_types, op.location)
            else:
                try:
                    check_regions(op)
                except IllTyped as error:
                    raise InputError(at_op(op, f"'{op_name(op)}' {error}")) from None
                new = _functional(op, module)
            new.attributes = {name: x for name, x in op.attributes.items() if name != "op_name__"}
            new.attributes = discardable_attributes(new)
            assert op.parent
            op.parent.insert_op_before(new, op)
            for old, result in zip(op.results, new.results, strict=False):
                old.replace_all_uses_with(result)
            op.parent.erase_op(op)


def _replaceable(module: ModuleOp) -> Iterator[Operation]:
    blocks = (block for function in functions_of(module).values() for block in function.body.blocks)
    foreign = (op for block in blocks for op in block.ops if not isinstance(op, TableOp))
    return (op for op in foreign if op_name(op) in REGION_OPS or arith_constant(op))


def check_regions(op: Operation) -> None:
    """Raises IllTyped unless one of `REGION_OPS` agrees with its regions."""
    if not all(
        len(x.blocks) == 1 and x.block.last_op and op_name(x.block.last_op) == "tf.Yield" for x in op.regions
    ):
        raise IllTyped("needs one block in each region, which ends with 'tf.Yield'")
    name, blocks = op_name(op), [region.block for region in op.regions]
    if len(blocks) != 2 and not (blocks and name == "tf.CaseRegion"):
        raise IllTyped(f"cannot have {plural(len(blocks), 'region')}")
    is_loop = name == "tf.WhileRegion"
    for block in blocks:
        _check_fit("has a region that takes", block.args, op.operands if is_loop else (), is_loop)
    for block in blocks[is_loop:]:
        _check_fit("has a region that yields", _yielded(block), op.results, is_loop)
    if is_loop:
        _check_fit("gives", op.results, op.operands, is_loop)
        if (forwarded := tuple(_yielded(blocks[0])[1:])) and forwarded != blocks[0].args:
            raise IllTyped("must hand its condition's arguments on unchanged; compute new values in the body")
    deciding = [Tensor.of_type(x.type) for x in (_yielded(blocks[0])[:1] if is_loop else op.operands)]
    dtype = I32 if name == "tf.CaseRegion" else BOOL
    if [(x.dtype, x.shape or ()) for x in deciding] != [(dtype, ())]:
        raise IllTyped(f"decides by one {Tensor(dtype, ())}, not by ({', '.join(map(str, deciding))})")


def _check_fit(verb: str, given: Sequence[SSAValue], wanted: Sequence[SSAValue], any_shape: bool) -> None:
    """A loop may change the shapes of the values that it carries."""
    if len(given) != len(wanted):
        raise IllTyped(f"{verb} {plural(len(given), 'value')}, not {len(wanted)}")
    for value, other in zip(given, wanted, strict=True):
        tensor = Tensor.of_type(value.type)
        try:
            Tensor(tensor.dtype, None if any_shape else tensor.shape).merged(Tensor.of_type(other.type))
        except IllTyped:
            raise IllTyped(f"{verb} {value.type}, not {other.type}") from None


def _yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op
    return block.last_op.operands


def _functional(op: Operation, module: ModuleOp) -> TableOp:
    """The values that the regions use from outside become operands. A loop carries them round unchanged."""
    used = (x for region in op.regions for inner in region.walk() for x in inner.operands)
    captured = list(dict.fromkeys(x for x in used if not op.is_ancestor(x.owner)))
    row, types = row_named(op_name(op).removesuffix("Region")), list(op.result_types)
    blocks = [region.block for region in op.regions]
    attributes = {}
    if row.name == "tf.While":
        condition, body = blocks
        names = [
            _outlined(op, "cond", condition, captured, _yielded(condition)[:1], module),
            _outlined(op, "body", body, captured, [*_yielded(body), *captured], module),
        ]
        attributes["shape_invariant"] = "shape_invariant" in op.properties | op.attributes
        types += (x.type for x in captured)
    else:
        names = [_outlined(op, "branch", block, captured, _yielded(block), module) for block in blocks]
    attributes |= callee_attributes(row, names)
    return create_op(row, [*op.operands, *captured], row.complete(attributes), types, op.location)


def _outlined(
    op: Operation,
    role: str,
    block: Block,
    captured: Sequence[SSAValue],
    results: Sequence[SSAValue],
    module: ModuleOp,
) -> str:
    """The name of a new function with the block's ops, which takes its arguments and then `captured`."""
    inputs = [*block.args, *captured]
    body = Block(arg_types=[x.type for x in inputs])
    copies: dict[SSAValue, SSAValue] = dict(zip(inputs, body.args, strict=True))
    body.add_ops([inner.clone(copies) for inner in list(block.ops)[:-1]])
    body.add_op(ReturnOp(*(copies[x] for x in results)))
    taken = {x.sym_name.data for x in module.ops if isinstance(x, FuncOp)}
    name = next(name for number in range(len(taken) + 1) if (name := f"{role}_{number}") not in taken)
    function = FuncOp(name, (body.arg_types, [x.type for x in results]), Region(body), "private")
    function.location = op.location
    module.body.block.add_op(function)
    return name
