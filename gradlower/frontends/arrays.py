"""A function's inputs and outputs as arrays, and .npz files of them."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.func import FuncOp

from gradlower.dialects.dtypes import BF16, Array
from gradlower.dialects.functions import input_names
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, Location, plural, read_bytes, suggest


def read_npz(path: str | PathLike[str]) -> dict[str, Array]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(read_bytes(path)), allow_pickle=False) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        message = f"not an .npz file of numeric arrays ({error}); write one with numpy.savez"
        raise InputError(Diagnostic(message, Location(str(path)))) from None


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    # numpy.savez takes names as keywords, so it cannot write an array called "file".
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def arguments_for(function: FuncOp, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> list[Array]:
    """Inputs go by name, as `arr_0`, `arr_1` and so on, or in order."""
    names = input_names(function)
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise InputError(
                f"the function takes {plural(len(names), 'input')} ({', '.join(names)}), not {len(inputs)}"
            )
        inputs = dict(zip(names, inputs, strict=True))
    keys = [
        f"arr_{i}" if name not in inputs and f"arr_{i}" in inputs else name for i, name in enumerate(names)
    ]
    spare = [key for key in inputs if key not in keys]
    for key in (key for key in keys if key not in inputs):
        raise InputError(
            f"the input '{key}' is missing; the function takes {', '.join(names)}{suggest(key, spare)}"
        )
    if spare:
        raise InputError(f"there is no input '{spare[0]}'; the function takes {', '.join(names) or 'none'}")
    return [
        checked_array(f"the input '{name}'", inputs[key], Tensor.of_type(argument.type))
        for name, key, argument in zip(names, keys, function.args, strict=True)
    ]


def checked_array(subject: str, given: ArrayLike, declared: Tensor) -> Array:
    """An array must have the declared type. Python's numbers take it, if it can hold them."""
    found = "lists of uneven length"
    try:
        array: Array = np.asarray(given)
        found = f"{array.dtype}{list(array.shape)}"
        if declared.dtype is BF16 and array.dtype == "V2":  # That is how bf16 comes back from an .npz.
            array = array.view(BF16.numpy)
        if isinstance(given, np.ndarray | np.generic):  # Byte order is no difference in type.
            array = array.astype(declared.dtype.numpy, casting="equiv", copy=False)
        elif array.dtype.kind in "iu" and declared.dtype.kind == "int":
            array = np.array(array.tolist(), declared.dtype.numpy)  # Unlike a cast, this never wraps around.
        else:  # Python's numbers have no width of their own.
            with np.errstate(over="raise"):
                array = array.astype(declared.dtype.numpy, casting="same_kind")
        Tensor.of(array).merged(declared)
    except (FloatingPointError, OverflowError) as error:
        raise InputError(f"{subject} must be {declared}: {error}") from None
    except (IllTyped, TypeError, ValueError):
        raise InputError(f"{subject} must be {declared}, not {found}") from None
    return array
