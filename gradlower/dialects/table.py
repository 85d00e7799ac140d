"""A row: the one declaration of an op, which the verifier, builder, folder and interpreter all read."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.irdl import IRDLOperation

from gradlower.dialects.attributes import REQUIRED, AttributeSpec, Kind
from gradlower.dialects.dtypes import ANY, BF16, DTYPES, F16, Array, DType, dtype_of_numpy
from gradlower.dialects.sizes import IllTyped, Size, Unknown, product
from gradlower.dialects.tensor import MAX_RANK, Tensor, canonical_forms, has_new_symbols
from gradlower.errors import plural, suggest

Attributes: TypeAlias = Mapping[str, Any]
Reader: TypeAlias = Callable[[AttributeSpec, Any], Any]

# Folding may make a constant of this many elements, or as large as its operands, but no larger.
FOLD_LIMIT = 4096
KERNEL_FAULTS = (ArithmeticError, IllTyped, LookupError, TypeError, ValueError)
_TYPE_VARIABLES = ("T", "U")


class Effect(Enum):
    NONE = "may be merged with an equal op, moved or dropped"
    READ = "may be dropped"
    WRITE = "stays, in its place"


class ValueSpec(NamedTuple):
    """An operand, or with `repeats` a run of them. For a result, `name` says where its count comes from."""

    name: str
    element: str
    repeats: bool = False

    @property
    def is_one_integer(self) -> bool:
        """Whether the operand is a scalar, for which files may also have a vector of one element."""
        return self.element == "int" and self.name in ("axis", "count", "depth", "k")


@dataclass(frozen=True, eq=False, repr=False)
class Row:
    name: str
    operands: tuple[ValueSpec, ...]
    results: tuple[ValueSpec, ...]
    attributes: Mapping[str, AttributeSpec] = field(default_factory=dict)
    takes: frozenset[str] = ANY
    shape: Callable[..., Any] | None = None
    kernel: Callable[..., Any] | None = None
    effect: Effect = Effect.NONE
    families: frozenset[str] = frozenset()
    # Attributes that never change the result: accepted, kept and ignored.
    hints: frozenset[str] = frozenset()
    # Of an op that a rule file declares: gives the `RuleFile` with its lowering and its gradient.
    formula: Callable[[], Any] | None = None
    # Of an op of an xDSL dialect: the class that it has whenever no rule is at work on it.
    native: type[IRDLOperation] | None = None

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @cached_property
    def is_tf(self) -> bool:
        """Whether the middle works on the op, as it does on the ones that a user adds.

        If not, the op is a back end's, and the rule that raises it to `tf` ops gives its meaning.
        """
        return self.dialect == "tf" or bool(self.formula or self.native)

    def is_typed_by(self, keyword: str) -> bool:
        """Whether a rule's keyword gives the op's result types, as `like=x` does where nothing else can."""
        return keyword == "like" and keyword not in self.attributes and bool(self.native and not self.formula)

    @cached_property
    def has_one_result(self) -> bool:
        return len(self.results) == 1 and not self.results[0].repeats

    @cached_property
    def has_derived_dtype(self) -> bool:
        return any(spec.derived and spec.kind is Kind.DTYPE for spec in self.attributes.values())

    @cached_property
    def function_attributes(self) -> list[str]:
        return [name for name, spec in self.attributes.items() if spec.kind is Kind.FUNCTION]

    def operand_specs(self, count: int) -> tuple[ValueSpec, ...]:
        """The spec of each of `count` operands. Runs share the spare operands equally."""
        return _operand_specs(self, count)

    def complete(self, given: Attributes, read: Reader = AttributeSpec.normalized) -> dict[str, Any]:
        """The given attributes, read and checked, with defaults for the rest."""
        for name in sorted(given.keys() - self.attributes.keys()):
            raise IllTyped(f"has no attribute '{name}'{suggest(name, self.attributes)}")
        attributes = {}
        for name, spec in self.attributes.items():
            try:
                attributes[name] = read(spec, given[name]) if name in given else spec.default
            except IllTyped as error:
                raise IllTyped(f"attribute '{name}' {error}") from None
            if attributes[name] is REQUIRED:
                raise IllTyped(f"needs the attribute '{name}'")
        return attributes

    def infer(self, operands: Sequence[Tensor], attributes: Attributes) -> list[Tensor] | None:
        """What is known about the results, or None where only their declared types can tell."""
        forms = canonical_forms(operands)
        known = forms and _inferred(self, forms, *attributes.items())
        return list(known) if known else self._infer(operands, attributes)

    def why_untyped(self, operands: Sequence[Tensor], attributes: Attributes) -> str | None:
        """Why the shape function cannot tell the results, if it says."""
        try:
            if self.shape:
                self._call(self.shape, operands, attributes)
        except Unknown as unknown:
            return str(unknown)
        return None

    def _infer(self, operands: Sequence[Tensor], attributes: Attributes) -> list[Tensor] | None:
        dtypes = self._result_dtypes(operands, attributes)
        try:
            found = self._call(self.shape, operands, attributes) if self.shape else None
        except Unknown:
            found = None
        except (IndexError, ValueError, ZeroDivisionError):
            types = ", ".join(map(str, operands))
            raise IllTyped(f"its attributes and operands do not fit together: {types}") from None
        if dtypes is None:
            return None if found is None else list(found)
        shapes = [None] * len(dtypes) if found is None else [found] if self.has_one_result else found
        if len(shapes) != len(dtypes):
            raise IllTyped(f"has {plural(len(shapes), 'result')}, not {len(dtypes)}")
        results = [_result(dtype, shape) for dtype, shape in zip(dtypes, shapes, strict=True)]
        return self._folded(operands, attributes, results) or results

    def evaluate(
        self, operands: Sequence[Array], attributes: Attributes, machine: object = None
    ) -> list[Array]:
        """Runs the kernel. 16-bit floats compute in f32; the caller rounds the results to their types.

        A kernel that needs variables or other functions names a parameter `machine`, for the interpreter.
        """
        assert self.kernel
        if "machine" in (_parameter_names(self.kernel) or ()):
            attributes = {**attributes, "machine": machine}
        widened = [
            array.astype(np.float32)
            if spec.element == "T" and dtype_of_numpy(array.dtype) in (F16, BF16)
            else array
            for array, spec in zip(operands, self.operand_specs(len(operands)), strict=True)
        ]
        with np.errstate(all="ignore"):
            found = self._call(self.kernel, widened, attributes)
        return [np.asarray(result) for result in ([found] if self.has_one_result else found or [])]

    def _call(self, function: Callable[..., Any], operands: Sequence[Any], attributes: Attributes) -> Any:
        """Passes a run of operands as one list, and those attributes that the function names."""
        named = _parameter_names(function)
        keywords = attributes if named is None else {k: v for k, v in attributes.items() if k in named}
        return function(*self._grouped(operands), **keywords)

    def _grouped(self, operands: Sequence[Any]) -> Sequence[Any]:
        if not any(spec.repeats for spec in self.operands):
            return operands
        groups: dict[ValueSpec, list[Any]] = {spec: [] for spec in self.operands}
        for operand, spec in zip(operands, self.operand_specs(len(operands)), strict=True):
            groups[spec].append(operand)
        return [group if spec.repeats else group[0] for spec, group in groups.items()]

    def _result_dtypes(self, operands: Sequence[Tensor], attributes: Attributes) -> list[DType] | None:
        specs = self.operand_specs(len(operands))
        bound: dict[str, DType] = {}
        for operand, (name, element, _) in zip(operands, specs, strict=True):
            dtype = operand.dtype
            if element in _TYPE_VARIABLES:
                if bound.setdefault(element, dtype) is not dtype:
                    raise IllTyped(
                        f"its operands must have one element type, not {bound[element]} and {dtype}"
                    )
                if element == "T" and dtype.kind not in self.takes:
                    raise IllTyped(f"takes {' or '.join(sorted(self.takes))} elements, not {dtype}")
            elif element not in ("any", dtype.name, dtype.kind):
                raise IllTyped(f"operand '{name}' must have {element} elements, not {dtype}")
        for operand, spec in zip(operands, specs, strict=True):
            if spec.is_one_integer and operand.shape not in (None, (), (1,)):
                raise IllTyped(f"operand '{spec.name}' must be one number, not {operand}")
        dtypes: list[DType] = []
        for counted_by, element, repeats in self.results:
            if element == "any":
                return None
            count = attributes.get(counted_by, sum(s.name == counted_by for s in specs)) if repeats else 1
            dtypes += [bound.get(element) or DTYPES.get(element) or attributes[element]] * count
        return dtypes

    def _folded(
        self, operands: Sequence[Tensor], attributes: Attributes, results: list[Tensor]
    ) -> list[Tensor] | None:
        if not self.kernel or self.effect is not Effect.NONE or all(x.value is None for x in operands):
            return None
        if not all(result.dtype.is_numeric and result.value is None for result in results):
            return None
        try:
            if any(operand.constant is None for operand in operands):
                return self._folded_sizes(operands, attributes, results)
            limit = max(FOLD_LIMIT, sum(operand.array.size for operand in operands))
            if any(result.is_static and product(result.dims) > limit for result in results):
                return None
            arrays = self.evaluate([operand.array for operand in operands], attributes)
            return [Tensor.of(rounded(x, result.dtype)) for x, result in zip(arrays, results, strict=True)]
        except (Unknown, *KERNEL_FAULTS):
            return None  # The op stays, and fails at run time if it ever runs.

    def _folded_sizes(
        self, operands: Sequence[Tensor], attributes: Attributes, results: list[Tensor]
    ) -> list[Tensor] | None:
        """Follows shape arithmetic by running the kernel on arrays of Sizes."""
        if "sizes" not in self.families or not all(map(_could_be_sizes, (*operands, *results))):
            return None
        arrays = [np.full(x.dims, None) if x.value is None else x.value for x in operands]
        found = self.evaluate(arrays, attributes)
        return [Tensor.of_sizes(x, result.dtype) for x, result in zip(found, results, strict=True)]


@lru_cache(maxsize=4096)
def _inferred(row: Row, operands: Sequence[Tensor], *attributes: tuple[str, Any]) -> Sequence[Tensor] | None:
    """None unless the results hold for every op with such operands. Each op then infers its own."""
    results = row._infer(operands, dict(attributes))
    return canonical_forms(results) if results and not has_new_symbols(results, operands) else None


def _could_be_sizes(tensor: Tensor) -> bool:
    return tensor.dtype.kind == "int" and tensor.is_static and product(tensor.dims) <= 2 * MAX_RANK


def rounded(array: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, copy=False)


def _result(dtype: DType, shape: Any) -> Tensor:
    if isinstance(shape, Tensor):
        return shape
    if shape is not None and any(not isinstance(size, Size) and size < 0 for size in shape):
        raise IllTyped(f"its result would have the shape {list(shape)}")
    return Tensor(dtype, None if shape is None else tuple(shape))


@cache
def _operand_specs(row: Row, count: int) -> tuple[ValueSpec, ...]:
    runs = sum(spec.repeats for spec in row.operands)
    fixed = len(row.operands) - runs
    length, spare = divmod(count - fixed, runs) if runs else (0, count - fixed)
    needs_a_run = any(spec.repeats and spec.element == "T" for spec in row.operands)
    if spare or length < needs_a_run:
        names = ", ".join("*" * spec.repeats + spec.name for spec in row.operands)
        raise IllTyped(f"takes {'the operands' if runs else plural(fixed, 'operand')} ({names}), not {count}")
    return tuple(spec for spec in row.operands for _ in range(length if spec.repeats else 1))


@cache
def _parameter_names(function: Callable[..., Any]) -> frozenset[str] | None:
    """None stands for all names. NumPy's own functions get no attributes."""
    if not inspect.isfunction(function) or function.__module__.startswith("numpy"):
        return frozenset()
    code = function.__code__
    if code.co_flags & inspect.CO_VARKEYWORDS:
        return None
    return frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


# Despite its name BroadcastGradientArgs is shape arithmetic, which `--lower-gradients` leaves alone.
_TRAINING_OP = re.compile("(?<!Broadcast)Grad|Backprop|CrossEntropy|^Resource(Sparse)?Apply")
# Attributes that pick a kernel, a device or a check in TensorFlow, and never the result.
TF_HINTS = frozenset(
    "allowed_devices config config_proto debug_name executor_type grad_a grad_b grad_x grad_y "  # noqa: SIM905
    "incompatible_shape_error parallel_iterations use_cudnn_on_gpu use_locking validate_indices "
    "validate_shape _disable_call_shape_inference".split()
)


def families_of(name: str, listed: str = "") -> frozenset[str]:
    """The listed families, and the one that an op's name implies."""
    return frozenset(listed.split() + ["training"] * bool(_TRAINING_OP.search(name.partition(".")[2])))


def op(
    names: str,
    signature: str,
    shape: Callable[..., Any] | None,
    kernel: Callable[..., Any] | None = None,
    /,
    *,
    takes: frozenset[str] = ANY,
    effect: Effect = Effect.NONE,
    families: str = "",
    **attributes: Any,
) -> list[Row]:
    """Declares `tf` ops that differ only in name.

    `signature` reads "x, axes:int -> T". An operand's elements are T unless it says U (a second type
    variable), int, any or an element type; `*xs` is a run of operands. A result's elements are one of those
    or the name of a derived attribute; `T*num` repeats it, and `*` is any number of any results.
    `shape` gets a Tensor for each operand and gives a shape (or a whole Tensor) for each result; it may raise
    Unknown. An op with a `kernel` is a primitive. The keywords are attributes: see `AttributeSpec.of`.
    """
    inputs, outputs = (
        [part.strip() for part in side.split(",") if part.strip()] for side in signature.split("->")
    )
    operands = tuple(
        ValueSpec(name.lstrip("*"), element or "T", name.startswith("*"))
        for name, _, element in (text.partition(":") for text in inputs)
    )
    results = tuple(
        ValueSpec(count, element or "any", bool(star))
        for element, star, count in (x.partition("*") for x in outputs)
    )
    specs = {name: AttributeSpec.of(declared) for name, declared in attributes.items()}
    for count, element, _ in results:
        if element not in (*_TYPE_VARIABLES, *DTYPES, "any"):
            specs[element] = replace(specs.get(element, AttributeSpec(Kind.DTYPE)), derived=True)
        if count and all(count != spec.name for spec in operands):
            specs[count] = AttributeSpec(Kind.INT, derived=True)
    return [
        Row(
            name,
            operands,
            results,
            specs,
            takes,
            shape,
            kernel,
            effect,
            families_of(name, families),
            TF_HINTS,
        )
        for name in (f"tf.{short}" for short in names.split())
    ]
