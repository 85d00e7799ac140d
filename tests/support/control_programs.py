"""TensorFlow programs with loops and branches. Each maps x: [batch, 4] and w: [4, 4] to one tensor."""

import tensorflow as tf


def repeat(count, step, *values, **options):
    """Runs `step(i, *values)`, and gives the last values."""
    return tf.while_loop(
        lambda i, *_: i < count, lambda i, *xs: (i + 1, *step(i, *xs)), (0, *values), **options
    )[1:]


def layer(x, w):
    return tf.tanh(x @ w + 0.1)


def steps_for(x):
    """2 to 4, depending on the data."""
    return 2 + tf.cast(x[0, 0] > 0, tf.int32) + tf.cast(x[0, 1] > 0, tf.int32)


def counted(x, w):
    return repeat(3, lambda i, h: [layer(h, w) * x], x)[0]


def no_steps(x, w):
    return repeat(steps_for(x) - 4, lambda i, h: [layer(h, w)], x @ w, maximum_iterations=3)[0]


def bounded(x, w):
    return repeat(steps_for(x), lambda i, h: [layer(h, w) + x], x, maximum_iterations=6)[0]


def bounded_by_its_condition(x, w):
    return repeat(tf.minimum(steps_for(x), 5), lambda i, h: [layer(h, w)], x)[0]


def bounded_at_run_time(x, w):
    return repeat(3, lambda i, h: [layer(h, w)], x, maximum_iterations=2 * steps_for(x) - 4)[0]


def bounded_by_a_size(x, w):
    """As Keras 2 writes a recurrent layer: without `maximum_iterations`."""
    return repeat(tf.shape(x)[0], lambda i, h: [layer(h, w) + x[i]], x)[0]


def counting_down(x, w):
    return tf.while_loop(lambda i, h: i >= 0, lambda i, h: (i - 2, layer(h, w)), (5, x))[1]


def swapping(x, w):
    a, b, c = repeat(4, lambda i, a, b, c: [b, layer(c, w), a], x, x * x, x @ w)
    return a + 2 * b + 3 * c


def scan_over_rows(x, w):
    return tf.scan(lambda h, row: layer(h[None], w)[0] + row, x, tf.ones(4))


def scan_over_time(x, w):
    return tf.scan(lambda h, step: layer(h, w) * step, tf.stack([x, x * x, -x]), x, reverse=True)


def nested(x, w):
    def outer(i, h):
        return [repeat(2, lambda j, g: [layer(g, w) + h], h)[0] * x]

    return repeat(3, outer, x)[0]


def nested_and_bounded(x, w):
    def outer(i, h):
        return repeat(i + 1, lambda j, g: [layer(g, w) + x], h, maximum_iterations=4)

    return repeat(3, outer, x)[0]


def mapped_scans(x, w):
    return tf.map_fn(lambda row: tf.scan(lambda total, v: tf.sin(total + v), row), x @ w)


def branch(x, w):
    return tf.cond(x[0, 0] > 0, lambda: layer(x, w), lambda: x * tf.exp(tf.reduce_mean(tf.sin(w))))


def nested_branches(x, w):
    def inner():
        return tf.cond(x[0, 1] > 0, lambda: layer(x, w) ** 2, lambda: x * tf.sigmoid(w[0]))

    return tf.cond(x[0, 0] > 0, inner, lambda: tf.nn.relu(x @ w))


def branch_in_a_loop(x, w):
    def step(i, h):
        return [tf.cond(h[0, i] > 0, lambda: layer(h, w), lambda: h * tf.sigmoid(w[0]))]

    return repeat(3, step, x)[0]


def loop_in_a_branch(x, w):
    return tf.cond(x[0, 0] > 0, lambda: counted(x, w), lambda: tf.sin(x))


def cases(x, w):
    return tf.switch_case(steps_for(x) - 2, [lambda: layer(x, w), lambda: x * w[0], lambda: tf.exp(x @ w)])


def filled_array(x, w):
    def step(i, h, array):
        return layer(h, w), array.write(i, h)

    array = tf.TensorArray(tf.float32, 5, element_shape=x.shape, clear_after_read=False)
    _, array = repeat(3, step, x, array)
    return array.gather([2, 0]) + array.read(1)


DIFFERENTIABLE = [
    *(counted, no_steps, bounded, bounded_by_its_condition, bounded_at_run_time, counting_down, swapping),
    *(
        scan_over_rows,
        scan_over_time,
        nested,
        nested_and_bounded,
        mapped_scans,
        filled_array,
        bounded_by_a_size,
    ),
    *(branch, nested_branches, branch_in_a_loop, loop_in_a_branch, cases),
]


def with_gradients(forward):
    def step(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = forward(x, w)
            loss = tf.reduce_sum(tf.sin(y))
        return y, *map(tf.convert_to_tensor, tape.gradient(loss, [x, w], unconnected_gradients="zero"))

    return step


def growing_array(x, w):
    def step(i, h, by_index, at_end):
        return layer(h, w), by_index.write(2 * i, h), at_end.write(at_end.size(), -h)

    arrays = [tf.TensorArray(tf.float32, 0, dynamic_size=True) for _ in range(2)]
    _, by_index, at_end = repeat(steps_for(x), step, x, *arrays, maximum_iterations=5)
    return by_index.stack(), at_end.stack(), at_end.concat()


def growing_tensor(x, w):
    invariants = [tf.TensorShape([]), tf.TensorShape([None, 4])]
    grow = lambda i, h: (i + 1, tf.concat([h, layer(h[:1], w)], 0))  # noqa: E731
    return tf.while_loop(lambda i, h: i < steps_for(x), grow, [0, x], invariants, maximum_iterations=4)[1:]


def array_operations(x, w):
    new = lambda size: tf.TensorArray(tf.float32, size, infer_shape=False)  # noqa: E731
    order = tf.stack([steps_for(x) - 2, 3])
    return new(4).scatter(order, w[:2]).stack(), new(2).split(w, [1, 3]).concat()


def stack_operations(x, w):
    ops, shape = tf.raw_ops, tf.constant([4])
    stack = ops.TensorListFromTensor(tensor=w, element_shape=shape)
    stack, top = ops.TensorListPopBack(input_handle=stack, element_shape=shape, element_dtype=tf.float32)
    stack = ops.TensorListResize(input_handle=stack, size=5)
    stack = ops.TensorListPushBack(input_handle=stack, tensor=top + x[0])
    stack = ops.TensorListConcatLists(input_a=stack, input_b=stack, element_dtype=tf.float32)
    stacked = ops.TensorListStack(input_handle=stack, element_shape=shape, element_dtype=tf.float32)
    return stacked, ops.TensorListElementShape(input_handle=stack, shape_type=tf.int32)


def optional_of_a_branch(x, w):
    ops = tf.raw_ops
    either = tf.cond(x[0, 0] > 0, *(lambda v=v: ops.OptionalFromValue(components=[v]) for v in (w, w * w)))
    maybe = tf.cond(x[0, 1] > 0, lambda: ops.OptionalFromValue(components=[w]), ops.OptionalNone)
    (value,) = ops.OptionalGetValue(optional=either, output_types=[tf.float32], output_shapes=[[4, 4]])
    return value, ops.OptionalHasValue(optional=maybe)


def one_result_twice(x, w):
    return tf.cond(x[0, 0] > 0, lambda: [layer(x, w)] * 2, lambda: [x, -x])


def results_known_in_advance(x, w):
    def constants():
        return tf.ones([4, 4]), tf.shape(x), tf.zeros_like(x)

    return tf.cond(x[0, 0] > 0, constants, lambda: (w, tf.shape(x) * steps_for(x), x))


def lists_that_change_places(x, w):
    """Each list outgrows its own pushes: it receives another, a longer one or a fresh one."""

    def pushed(items, *rows):
        for row in rows:
            items = tf.raw_ops.TensorListPushBack(input_handle=items, tensor=row)
        return items

    def body(i, a, b, c, d, e):
        row = w[0] * tf.cast(i, tf.float32)
        restarted = tf.cond(tf.equal(i, steps_for(x)), lambda: pushed(empty, row), lambda: pushed(e, row))
        return pushed(b, row), a, pushed(c, row), pushed(c, row, -row, w[1]), restarted

    kind = {"element_shape": [4], "element_dtype": tf.float32}
    empty = tf.raw_ops.EmptyTensorList(max_num_elements=-1, **kind)
    lists = repeat(6, body, pushed(empty, *tf.unstack(w)), empty, pushed(empty, w[2]), empty, empty)
    return [tf.raw_ops.TensorListStack(input_handle=items, **kind) for items in lists]


def counter_that_wraps(x, w):
    return repeat(100, lambda i, n: [n + 2**25], tf.constant(0))


FORWARD_ONLY = [
    *(growing_array, growing_tensor, array_operations, stack_operations, optional_of_a_branch),
    *(one_result_twice, results_known_in_advance, lists_that_change_places, counter_that_wraps),
]
