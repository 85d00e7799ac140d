"""Views of views, against NumPy."""

import math

import numpy as np

from gradlower.backends.c.access import Access


def places(access):
    sizes = [axis.size for axis in access.axes]
    terms = (index * axis.stride for index, axis in zip(np.indices(sizes), access.axes, strict=True))
    return np.broadcast_to(sum(terms, access.offset), sizes).ravel()


def random_view(random, count):
    """A transposed, sliced, reversed and broadcast view of `count` elements."""
    sizes = []
    while (rest := count // math.prod(sizes)) > 1:
        sizes.append(random.choice([n for n in range(2, rest + 1) if rest % n == 0]))
    whole = np.arange(count, dtype=np.int64).reshape(sizes)
    cuts = [
        slice(random.integers(n) * (random.random() < 0.3), None, random.choice([1, 1, 1, 2, -1]))
        for n in sizes
    ]
    part = whole[(*cuts, None)].transpose(random.permutation(len(sizes) + 1))
    view = np.broadcast_to(part, [random.choice([1, 2]), *part.shape])
    return Access.of(view.shape, [stride // 8 for stride in view.strides], int(view.flat[0]))


def test_a_composed_access_touches_what_the_two_do():
    random, composed = np.random.default_rng(0), 0
    for _ in range(2000):
        inner = random_view(random, int(random.choice([12, 24, 36, 60])))
        outer = random_view(random, inner.count)
        assert not outer.is_injective or len(set(places(outer))) == outer.count
        if both := inner.seen_through(outer):
            composed += 1
            np.testing.assert_array_equal(places(both), places(inner)[places(outer)])
    assert composed > 1000
