"""Refuses an entry point whose inputs the runtime cannot take."""

from __future__ import annotations

from collections.abc import Callable

from gradlower.dialects.functions import input_names
from gradlower.dialects.locations import at_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation

_MICRO_TYPES = "f16 bf16 f32 f64 c64 c128 i8 u8 i16 u16 i32 u32 i64 u64 bool".split()  # noqa: SIM905


def check_ranks(compilation: Compilation) -> None:
    """Fails on an input of unknown rank."""
    _refuse(compilation, lambda x: x.shape is None, "; export it as a tensor of known rank")


def check_allocatable(compilation: Compilation) -> None:
    """Fails on an input that has no place in Micro's arena."""
    check_ranks(compilation)
    _refuse(
        compilation,
        lambda x: x.dtype.name not in _MICRO_TYPES and "quant" not in x.dtype.name,
        ", which micro cannot allocate even if it is unused; export the model without it",
    )
    _refuse(
        compilation,
        lambda x: not x.is_static,
        ", and micro takes static shapes only; "
        "fix the leading size with --batch-size, and any other when you export the model",
    )


def _refuse(compilation: Compilation, is_bad: Callable[[Tensor], bool], explanation: str) -> None:
    for entry in compilation.entries:
        for name, argument in zip(input_names(entry), entry.args, strict=True):
            if is_bad(Tensor.of_type(argument.type)):
                raise LoweringError(at_op(entry, f"the input '{name}' is {argument.type}{explanation}"))
