"""The order that fusion keeps, against a plain search of the graph."""

from random import Random

import pytest

from gradlower.backends.c.ordering import Ordering


def reached(edges, starts):
    found = set(starts)
    while more := {b for a, b in edges if a in found} - found:
        found |= more
    return found


@pytest.mark.parametrize("seed", range(20))
def test_the_order_stays_topological_and_merges_make_no_cycle(seed):
    random, order, edges = Random(seed), Ordering(), set()
    for vertex in range(40):
        order.add(vertex)
    while len(order.vertices) > 3:
        a, b = random.sample(order.vertices, 2)
        assert order.reaches(a, b) == (b in reached(edges, [a]))
        if random.random() < 0.6:
            if not order.reaches(b, a):
                order.connect(a, b)
                edges.add((a, b))
        else:
            thirds = {y for x, y in edges if x in (a, b)} - {a, b}
            merged = order.merge(a, b)
            assert merged == (not {a, b} & reached(edges, thirds))
            if merged:
                edges = {(b if x == a else x, b if y == a else y) for x, y in edges} - {(b, b)}
        place = order.vertices.index
        assert all(place(x) < place(y) for x, y in edges)
