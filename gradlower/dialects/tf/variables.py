"""Resource variables. At run time a handle is a 0-d object array that holds the variable's name."""

from typing import Any

import numpy as np

from gradlower.dialects.attributes import Kind
from gradlower.dialects.dtypes import FLOAT, I32, Array, DType
from gradlower.dialects.sizes import Shape
from gradlower.dialects.table import Effect, Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.indexing import INDEX_POLICY
from gradlower.dialects.tf.slicing import SLICE_MASKS, SLICE_UPDATE, updated_shape


def _held(handle: Tensor, dtype: DType) -> Shape | None:
    return handle.holds.merged(Tensor(dtype)).shape if handle.holds else None


def _shape_of_held(handle: Tensor, out_type: DType) -> Tensor | Shape | None:
    """A loop's gradient starts from zeros of this shape, before variables are lowered."""
    if (held := handle.holds) is None:
        return None
    return Tensor.of(np.array(held.dims, out_type.numpy)) if held.is_static else (held.rank,)


def _read(handle: Array, machine: Any) -> Any:
    if handle.item() not in machine.variables:
        raise ValueError(f"the variable '{handle.item()}' is read before it has a value")
    return machine.variables[handle.item()]


def _assign(handle: Array, value: Array, machine: Any) -> None:
    machine.variables[handle.item()] = value


def _call_once(f: str, machine: Any) -> None:
    if f not in machine.initialisers_run:
        machine.initialisers_run.add(f)
        machine.call(f, [])


def _handle(container: str, shared_name: str) -> Array:
    return np.array(f"{container}/{shared_name}" if container else shared_name, object)


def _gathered_shape(handle: Tensor, indices: Tensor, dtype: DType, batch_dims: int) -> Shape:
    held = Tensor(dtype, _held(handle, dtype))
    return (*indices.dims, *held.dims[batch_dims + 1 :])


def _gathered_nd_shape(handle: Tensor, indices: Tensor, dtype: DType) -> Shape | None:
    held, depth = Tensor(dtype, _held(handle, dtype)), indices.dims[-1]
    return (*indices.dims[:-1], *held.dims[depth:]) if isinstance(depth, int) else None


def _slice_assigned(handle: Tensor, *operands: Tensor, **masks: Any) -> list[Shape]:
    if handle.holds:
        updated_shape(handle.holds, *operands, **masks)
    return []


def _query(names: str, signature: str, shape: Any, kernel: Any = None, **attributes: Any) -> list[Row]:
    return op(names, signature, shape, kernel, effect=Effect.READ, families="variable", **attributes)


def _update(names: str, operands: str, shape: Any = None, **attributes: Any) -> list[Row]:
    return op(names, f"{operands} ->", shape, effect=Effect.WRITE, families="variable", **attributes)


def _optimizer(name: str, slots: str, operands: str, kind: str = "Apply", **attributes: Any) -> list[Row]:
    handles = ", ".join(f"{slot}:resource" for slot in ["weights", *slots.split()])
    return _update(f"Resource{kind}{name}", f"{handles}, {operands}", takes=FLOAT, **attributes)


def _dense_and_sparse(name: str, slots: str, operands: str, **attributes: Any) -> list[Row]:
    """The sparse form of an optimiser takes some rows of the gradient, and then their indices."""
    with_indices = operands.replace("gradient", "gradient, indices:int")
    sparse = _optimizer(name, slots, with_indices, "SparseApply", **attributes)
    return _optimizer(name, slots, operands, **attributes) + sparse


# The ops of the family "variable" all lower to reads and assignments.
TABLE = [
    op("VarHandleOp", "-> resource", lambda: (), _handle, families="handle", container="", shared_name=""),
    op("ReadVariableOp", "handle:resource -> dtype", _held, _read, effect=Effect.READ, families="read"),
    op(
        "AssignVariableOp",
        "handle:resource, value:any ->",
        None,
        _assign,
        effect=Effect.WRITE,
        families="assignment",
    ),
    # Runs the function that gives the variables their values, unless it has run. TensorFlow has no such op.
    op("_CallOnce", "->", None, _call_once, effect=Effect.WRITE, families="once", f=Kind.FUNCTION),
    _query(
        "VariableShape",
        "handle:resource -> out_type",
        _shape_of_held,
        # A handle that has been through a loop no longer has the type that the lowering needs.
        lambda handle, machine: np.array(_read(handle, machine).shape, int),
        out_type=I32,
    ),
    _query("VarIsInitializedOp", "handle:resource -> bool", lambda handle: ()),
    _query("ResourceGather", "handle:resource, indices:int -> dtype", _gathered_shape, batch_dims=0),
    _query("ResourceGatherNd", "handle:resource, indices:int -> dtype", _gathered_nd_shape),
    op(
        "RngReadAndSkip",
        "handle:resource, algorithm:i32, count:u64 -> i64",
        lambda *operands: (3,),
        effect=Effect.WRITE,
        families="variable",
    ),
    _update("DisableCopyOnRead", "handle:resource"),
    _update("AssignAddVariableOp AssignSubVariableOp", "handle:resource, value"),
    _update(
        "ResourceScatterUpdate ResourceScatterAdd ResourceScatterSub ResourceScatterMul ResourceScatterDiv "
        "ResourceScatterMin ResourceScatterMax",
        "handle:resource, indices:int, updates",
    ),
    _update(
        "ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin "
        "ResourceScatterNdMax",
        "handle:resource, indices:int, updates",
        bad_indices_policy=INDEX_POLICY,
    ),
    _update("ResourceStridedSliceAssign", f"handle:resource, {SLICE_UPDATE}", _slice_assigned, **SLICE_MASKS),
    _optimizer("GradientDescent", "", "rate, gradient"),
    _dense_and_sparse("Momentum", "velocity", "rate, gradient, momentum", use_nesterov=False),
    _dense_and_sparse("KerasMomentum", "velocity", "rate, gradient, momentum", use_nesterov=False),
    _optimizer("Adam", "m v", "power1, power2, rate, beta1, beta2, epsilon, gradient", use_nesterov=False),
    _optimizer("AdamWithAmsgrad", "m v peak", "power1, power2, rate, beta1, beta2, epsilon, gradient"),
    _optimizer("AdaMax", "m v", "power1, rate, beta1, beta2, epsilon, gradient"),
    _dense_and_sparse("RMSProp", "squares velocity", "rate, rho, momentum, epsilon, gradient"),
    _dense_and_sparse("CenteredRMSProp", "mean squares velocity", "rate, rho, momentum, epsilon, gradient"),
    _dense_and_sparse("Adagrad", "squares", "rate, gradient", update_slots=True),
    _dense_and_sparse("AdagradV2", "squares", "rate, epsilon, gradient", update_slots=True),
    _dense_and_sparse("Adadelta", "squares steps", "rate, rho, epsilon, gradient"),
    _dense_and_sparse("AdagradDA", "total squares", "gradient, rate, l1, l2, step:int"),
    _dense_and_sparse("ProximalGradientDescent", "", "rate, l1, l2, gradient"),
    _dense_and_sparse("ProximalAdagrad", "squares", "rate, l1, l2, gradient"),
    _dense_and_sparse("Ftrl", "squares linear", "gradient, rate, l1, l2, power", multiply_linear_by_lr=False),
    _dense_and_sparse(
        "FtrlV2", "squares linear", "gradient, rate, l1, l2, shrinkage, power", multiply_linear_by_lr=False
    ),
]
