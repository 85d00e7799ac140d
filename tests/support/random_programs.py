"""Seeded forward programs of several ops, drawn from the op table and its samples.

A program grows step by step while TensorFlow runs it at each of its batch sizes. A step that TensorFlow
refuses, cannot differentiate or takes far out of range is drawn again.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf
from oracle import call_kernel, needs_xla
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from gradlower.analysis.facts import Facts
from gradlower.dialects import row_named
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder
from gradlower.samples import generators
from gradlower.samples.draw import Draw, ShapeOf

LEFT_OUT = (
    "(?<!Stop)Grad|Backprop"  # Backward programs bring these.
    "|Complex|Real$|Imag|Bitcast|Is(Nan|Inf|Finite)|Stateless|Unique"  # No real gradient passes through.
    "|FFT|Angle|Inverse|Multinomial|Shuffle|gamma"  # Complex, random, or full of poles.
    "|Inplace|CTCLoss|SparseToDense"  # TensorFlow has no gradient for some operands or results.
    "|EnsureShape"  # TensorFlow spells its unknown sizes differently.
    # TensorFlow's gradient is not the derivative: see docs/gradients.md.
    "|Projective"
    "|FusedBatchNorm|tf.SoftmaxCross|TensorScatterUpdate|DynamicStitch|Cumprod|OneHot|MatrixDiagV3|MaxPool3D"
)
TABLE_OPS = [name for name in sorted(generators()) if not re.search(LEFT_OUT, name)]
SIZED_BY_DATA = "tf.(Where|Range|Segment)"
LARGEST = 100


@dataclass(eq=False)
class Value:
    """An argument, a constant or a step's result, with its array at each batch size."""

    arrays: list

    @property
    def shapes(self):
        return [list(array.shape) for array in self.arrays]

    @property
    def is_float(self):
        return self.arrays[0].dtype == np.float32

    @property
    def sizes(self):
        """None for one that depends on the batch size."""
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*self.shapes, strict=True)]


@dataclass
class Step:
    op: str
    operands: list  # Values, and constants as in a rule.
    attributes: dict
    results: list = field(default_factory=list)


@dataclass
class Program:
    arguments: list
    constants: list
    steps: list
    results: list

    def replay(self, arguments, constant, call):
        known = dict(zip(self.arguments, arguments, strict=True))
        known |= {value: constant(value.arrays[0]) for value in self.constants}
        for step in self.steps:
            operands = [known[x] if isinstance(x, Value) else x for x in step.operands]
            known |= zip(step.results, call(row_named(step.op), operands, step.attributes), strict=True)
        return [known[value] for value in self.results]

    def module(self):
        shapes = [tuple(Size.fresh() if n is None else n for n in x.sizes) for x in self.arguments]
        dtypes = [Tensor.of(x.arrays[0]).dtype for x in self.arguments]
        function = FuncOp("main", ([Tensor(*pair).type for pair in zip(dtypes, shapes, strict=True)], []))
        builder = Builder(Facts(), None)
        results = self.replay(function.args, lambda x: builder.constant(Tensor.of(x)), builder.emit)
        function.body.block.add_ops([*builder.ops, ReturnOp(*results)])
        function.update_function_type()
        return ModuleOp([function])

    def on_tensorflow(self, *tensors):
        """From the arguments and the upstream gradients: the results, then the gradients."""
        arguments, upstream = tensors[: len(self.arguments)], list(tensors[len(self.arguments) :])
        floats = [x for x in arguments if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            # Without Identity, the tape counts only one upstream gradient of a result that is listed twice.
            results = list(map(tf.identity, self.replay(arguments, tf.constant, call_kernel)))
        gradients = zip(floats, tape.gradient(results, floats, upstream), strict=True)
        return results + [tf.zeros_like(x) if dx is None else tf.convert_to_tensor(dx) for x, dx in gradients]


class _Unfit(Exception):
    """This step cannot join the program."""


class _Following(Draw):
    """Takes its first shape from a value of the program, and remembers the range of each array of floats."""

    def __init__(self, seed, batch, shape, with_empty):
        super().__init__(seed, batch=batch)
        self.followed, self.with_empty, self.drawn = shape, with_empty, []

    def shape(self, fewest=0, most=4):
        followed, self.followed = self.followed, None
        if followed is not None and fewest <= len(followed) <= most:
            return followed
        return super().shape(fewest, most)

    def sizes(self, count, low=1, high=4):
        return super().sizes(count, 0 if self.with_empty and low == 1 else low, high)

    def floats(self, shape, low=-2, high=2):
        array = super().floats(shape, low, high)
        self.drawn.append((array, array.copy(), low, high))
        return array

    def range_of(self, array):
        """None for an array that its generator made in some other way, or changed."""
        found = (entry[2:] for entry in self.drawn if entry[0] is array and np.array_equal(*entry[:2]))
        return next(found, None)


class Growing:
    def __init__(self, seed, elements):
        self.draw = draw = Draw(seed)
        self.batches = draw.pick((3, 1, 2), (draw.integer(1, 5),))
        self.is_static = bool(elements)
        self.with_empty = draw.integer(0, 11) == 0 and not self.is_static
        self.program, self.floats = Program([], [], [], []), []
        rest = draw.sizes(draw.integer(0, 3), 1 - self.with_empty, draw.pick(4, 4, 4, 12))
        if elements:
            self.batches = (max(1, elements // math.prod(rest)),)
        self.argument([[batch, *rest] for batch in self.batches])

    def argument(self, shapes):
        return self._add([self.draw.floats(shape) for shape in shapes], may_be_constant=False)

    def _add(self, arrays, may_be_constant=True):
        value = Value(arrays)
        if may_be_constant and None not in value.sizes and self.draw.integer(0, 3) == 0:
            # Indices may be in range at one batch size only, and then the step is unfit.
            value.arrays = arrays[:1] * len(arrays)
            self.program.constants.append(value)
        else:
            self.program.arguments.append(value)
        self.floats += [value] * value.is_float
        return value

    def recent(self):
        return self.draw.pick(*self.floats[-1:] * 2 * len(self.floats), *self.floats)

    def operand(self, shapes):
        """A value of these shapes: an old one, a splat or a new one."""
        draw, old = self.draw, [x for x in self.floats if x.shapes == shapes]
        if old and draw.flag():
            return draw.pick(*old)
        if draw.integer(0, 5) == 0:
            number = draw.pick(0, 1, 1, -1, 0.5, 3)
            return self._add([np.full(shape, number, np.float32) for shape in shapes])
        return self._add([draw.floats(shape) for shape in shapes])

    def each(self, function, *values):
        """A function of shapes, at each batch size. Its own draws are the same for all."""
        seed = self.draw.integer(0, 1 << 30)
        shapes = zip(*(x.shapes for x in values), strict=True)
        return [function(Draw(seed, batch=n), *some) for n, some in zip(self.batches, shapes, strict=True)]

    def shape_of(self, shapes):
        if all(shape == shapes[0] for shape in shapes) and self.draw.flag():
            return shapes[0]
        return self.op("Shape", self.operand(shapes))

    def op(self, name, *operands, **attributes):
        step = Step(f"tf.{name.removeprefix('tf.')}", list(operands), attributes)
        runs = [_run(step, index) for index in range(len(self.batches))]
        step.results = [Value(list(arrays)) for arrays in zip(*runs, strict=True)]
        self.program.steps.append(step)
        self.floats += [x for x in step.results if x.is_float]
        return step.results[0]

    def from_table(self, x):
        name, seed = self.draw.pick(*TABLE_OPS), self.draw.integer(0, 1 << 30)
        draws = [
            _Following(seed, *pair, self.with_empty) for pair in zip(self.batches, x.shapes, strict=True)
        ]
        try:
            samples = [generators()[name](draw) for draw in draws]
        except (ValueError, IndexError, ZeroDivisionError):
            raise _Unfit from None
        if len({repr(list(map(_constant_part, s.operands))) + repr(s.attributes) for s in samples}) > 1:
            raise _Unfit
        if _lacks_a_kernel(name, samples[0]) or (self.is_static and re.match(SIZED_BY_DATA, name)):
            raise _Unfit
        operands = []
        for given in zip(*(sample.operands for sample in samples), strict=True):
            if isinstance(given[0], ShapeOf):
                operands.append(self.shape_of([list(operand.shape) for operand in given]))
            elif not isinstance(given[0], np.ndarray):
                operands.append(given[0])
            elif (bounds := draws[0].range_of(given[0])) is None:
                operands.append(self._add(list(given)))
            else:
                shapes = Value(list(given)).shapes
                is_first = shapes == x.shapes and not any(operand is x for operand in operands)
                operands.append(self.within(x if is_first else self.operand(shapes), *bounds))
        result = self.op(name, *operands, **samples[0].attributes)
        if not result.is_float:
            self.op("Cast", result, DstT=self.draw.dtype)

    def within(self, x, low, high):
        if low <= -2 and high >= 2:
            return x
        return self.op("AddV2", self.op("Mul", self.op("Sigmoid", x), high - low), low)

    # The moves that follow make the chains that simplification and tuning look for.

    def arithmetic(self, x):
        other = self.operand(self.each(Draw.broadcastable, x))
        name = self.draw.pick("AddV2", "AddV2", "Mul", "Mul", "Mul", "Sub", "Maximum", "Minimum")
        self.op(name, *[x, other][:: self.draw.pick(1, 1, -1)])

    def join(self, x):
        self.op(self.draw.pick("AddV2", "Mul", "Sub"), x, self.draw.pick(*self.floats))

    def scale(self, x):
        name = self.draw.pick("Mul", "Mul", "Mul", "RealDiv", "AddV2", "Sub")
        self.op(name, x, self.draw.pick(0, 1, -1, 0.25, 3))

    def activate(self, x):
        self.op(self.draw.pick("Neg", "Neg", "Relu", "Relu", "Relu6", "Tanh", "Square", "LogSoftmax"), x)

    def select(self, x):
        bound, other = (self.operand(self.each(Draw.broadcastable, x)) for _ in range(2))
        self.op("SelectV2", self.op(self.draw.pick("Less", "GreaterEqual"), x, bound), x, other)

    def reduce(self, x):
        rank = len(x.sizes)
        axes = [axis - self.draw.pick(0, rank) for axis in range(rank) if self.draw.flag()]
        self.op(self.draw.pick("Sum", "Sum", "Sum", "Mean", "Max"), x, axes, keep_dims=self.draw.flag())

    def transpose(self, x):
        axes = list(range(len(x.sizes)))
        self.op("Transpose", x, self.draw.pick(self.draw.shuffled(len(axes)), axes[:-2] + axes[:-3:-1]))

    def broadcast(self, x):
        def widened(draw, shape):
            sizes = [draw.pick(1, 3, draw.batch) for _ in range(draw.integer(0, len(shape) < 4) + len(shape))]
            new = len(sizes) - len(shape)
            return sizes[:new] + [
                a if own == 1 else b for a, b, own in zip(sizes[new:], shape, x.sizes, strict=True)
            ]

        self.op("BroadcastTo", x, self.shape_of(self.each(widened, x)))

    def reshape(self, x):
        known = [size for size in x.sizes if size is not None]
        cut = self.draw.integer(0, len(known))
        self.op(
            "Reshape",
            x,
            self.draw.pick([-1, *known[cut:]], [math.prod(known[:cut]), -1], [-1, 1, *known[cut:]]),
        )

    def concatenate(self, x):
        axis = self.draw.pick(0, -1)
        self.op("ConcatV2", *[x, self.operand(x.shapes)][:: self.draw.pick(1, 1, -1)], axis)

    def product(self, x):
        if len(x.sizes) < 2:
            raise _Unfit
        flip, other_flip = self.draw.flag(), self.draw.flag()

        def partner(draw, shape):
            inner = shape[-2 if flip else -1]
            matrix = [inner, draw.pick(1, 3, 9, inner)][:: -1 if other_flip else 1]
            return draw.pick([], shape[:-2], draw.broadcastable(shape[:-2])) + matrix

        y = self.operand(self.each(partner, x))
        if len(x.sizes) == 2 and self.draw.flag():
            self.op("MatMul", x, y, transpose_a=flip, transpose_b=other_flip)
        else:
            self.op("BatchMatMulV2", x, y, adj_x=flip, adj_y=other_flip)

    def squash(self, x):
        """Keeps a tensor for the gradient. The mean stops C from fusing a whole chain into one loop."""
        if x.arrays[0].size > 1 and self.draw.integer(0, 2) == 0:
            x = self.op("Sub", x, self.op("Mean", x, list(range(len(x.sizes)))))
        self.op("Tanh", self.op(self.draw.pick("Tanh", "Sin"), x))

    CHAINS = (
        *[arithmetic, product, reduce] * 2,
        join,
        scale,
        activate,
        select,
        transpose,
        broadcast,
        reshape,
        concatenate,
    )

    def grow(self, table_share):
        program = self.program
        lists = [self.floats, program.arguments, program.constants, program.steps]
        lengths = list(map(len, lists))
        move = Growing.from_table if self.draw.integer(0, 3) < table_share else self.draw.pick(*self.CHAINS)
        try:
            move(self, self.recent())
        except _Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def _constant_part(operand):
    return None if isinstance(operand, np.ndarray | ShapeOf) else operand


def _lacks_a_kernel(name, sample):
    """TensorFlow runs these only through XLA, or not in a graph."""
    if sample.attributes.get("data_format", "").startswith("NC"):
        return True
    if "Conv" not in name and "Pool" not in name:
        return name == "tf.SegmentSumV2" or (name == "tf.Range" and sample.operands[0].ndim == 1)
    x, filter = (sample.operands * 2)[:2]
    arguments = {"input": np.zeros(np.shape(x)), "filter": filter, **sample.attributes}
    return needs_xla(name.removeprefix("tf."), arguments)


def _run(step, index):
    operands = [tf.constant(x.arrays[index]) if isinstance(x, Value) else x for x in step.operands]
    floats = [x for x in operands if tf.is_tensor(x) and x.dtype.is_floating]
    if any(0 in x.shape for x in floats) and re.search("Conv|Pool|LRN|Resize|Space|Quant", step.op):
        raise _Unfit  # Some of these kernels abort.
    try:
        with tf.GradientTape() as tape:
            tape.watch(floats)
            results = call_kernel(row_named(step.op), operands, step.attributes)
        targets = [y for y in results if y.dtype.is_floating]
        gradients = tape.gradient(targets, floats) if targets and floats else []
    except (tf.errors.OpError, LookupError, ValueError, TypeError):
        raise _Unfit from None
    checked = [np.asarray(tf.convert_to_tensor(x)) for x in (*targets, *gradients) if x is not None]
    if not all(x.size <= 4096 and x.ndim <= 6 and (abs(x) <= LARGEST).all() for x in checked):
        raise _Unfit
    return [np.asarray(y) for y in results]


def random_program(seed, elements=None, is_deep=False):
    """With `elements`, it has one batch size, at which its first argument has about that many.

    A deep one keeps more tensors for its gradient.
    """
    growing = Growing(seed, elements)
    draw, program = growing.draw, growing.program
    length, table_share = draw.integer(8 if is_deep else 2, 12), draw.integer(0, 3)
    while len(program.steps) < length:
        growing.grow(table_share)
        if is_deep:
            with suppress(_Unfit):
                growing.squash(growing.floats[-1])
    used = {id(x) for step in program.steps for x in step.operands}
    ends = [x for x in growing.floats[:-1] if id(x) not in used and draw.integer(0, 3)]
    # An extra result may be an argument, a constant, or one that is listed already.
    extra = [draw.pick(*growing.floats) for _ in range(draw.pick(0, 0, 1, 2))]
    program.results = [growing.floats[-1], *ends, *extra]
    return program
