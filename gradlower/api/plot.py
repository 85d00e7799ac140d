"""Draws memory over a step as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape

from gradlower.analysis.liveness import live_bytes, timeline
from gradlower.passes.memory_model import Plan
from gradlower.passes.recomputation.report import peak_in

_WIDTH, _HEIGHT = 720, 365
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 700, 60, 295  # Of the axes.
_GREY, _BLUE, _RED = "#6b7280", "#1d4ed8", "#b91c1c"
_NAMED_LAYERS = 3


def memory_plot(plan: Plan, budget: int | None) -> str:
    """Of the signature that needs the most without a budget."""
    profiles = {key: live_bytes(timeline(x, {})) for key, x in plan.model.signatures.items()}
    key, whole = max(profiles, key=lambda x: max(profiles[x])), plan.unlimited or plan.usage
    curves = [(f"without a budget: {_size(whole.total)}", _GREY, [whole.fixed + x for x in profiles[key]])]
    if plan.unlimited:
        live = live_bytes(timeline(plan.model.signatures[key], plan.orders))
        curves.append((f"with it: {_size(plan.usage.total)}", _BLUE, [plan.usage.fixed + x for x in live]))
    ops, top = max(len(x[2]) for x in curves), max(1, budget or 0, *(max(x[2]) for x in curves))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT, 22, f"Memory over '{key}': {plan.model.total_is}", 'font-size="14" font-weight="bold"'),
        *_axes(ops, top),
    ]
    for at, (name, colour, values) in enumerate(curves):
        points = " ".join(f"{x},{_y(value, top)}" for x, value in _columns(values, ops))
        outline = f"{_LEFT},{_BOTTOM} {points} {_x(len(values), ops)},{_BOTTOM}"
        parts.append(f'<polygon points="{outline}" fill="{colour}" fill-opacity="0.2" stroke="{colour}"/>')
        parts.append(_text(_LEFT + 210 * at, 44, name, f'fill="{colour}"'))
    if budget is not None:
        parts.append(_rule(_y(budget, top), f'stroke="{_RED}" stroke-dasharray="6 4"'))
        parts.append(_text(_LEFT + 420, 44, f"budget: {_size(budget)}", f'fill="{_RED}"'))
    holders = peak_in(plan.model.signatures[key], plan.orders).holders[:_NAMED_LAYERS]
    if named := ", ".join(f"{x.layer} ({_size(x.bytes)})" for x in holders):
        parts.append(_text(_LEFT, _HEIGHT - 12, f"largest at the peak: {named}", f'fill="{curves[-1][1]}"'))
    return "\n".join([*parts, "</svg>", ""])


def _size(count: int) -> str:
    unit, name = (1e6, "MB") if count >= 1e6 else (1e3, "kB") if count >= 1e3 else (1, "B")
    return f"{round(count / unit, 2):g} {name}"


def _columns(values: Sequence[int], ops: int) -> Iterator[tuple[int, int]]:
    """Steps, of which those within one pixel become their highest."""
    highest: dict[int, int] = {}
    for at, value in enumerate(values):
        highest[_x(at, ops)] = max(value, highest.get(_x(at, ops), 0))
    for (x, value), end in zip(highest.items(), [*highest, _x(len(values), ops)][1:], strict=True):
        yield from ((x, value), (end, value))


def _axes(ops: int, top: int) -> Iterator[str]:
    for size in _ticks(top):
        yield _rule(_y(size, top), 'stroke="#e5e7eb"')
        yield _text(_LEFT - 8, _y(size, top) + 4, _size(size), 'text-anchor="end"')
    for count in _ticks(ops):
        yield _text(_x(count, ops), _BOTTOM + 16, str(count), 'text-anchor="middle"')
    yield _text((_LEFT + _RIGHT) // 2, _BOTTOM + 35, "ops run", 'text-anchor="middle"')


def _ticks(most: int) -> range:
    power = 10 ** int(math.log10(max(most / 6, 1)))
    return range(0, most + 1, next(power * x for x in (1, 2, 5, 10) if most <= 6 * power * x))


def _x(count: int, ops: int) -> int:
    return _LEFT + (_RIGHT - _LEFT) * count // ops


def _y(size: int, top: int) -> int:
    return _BOTTOM - (_BOTTOM - _TOP) * size // top


def _rule(y: int, style: str) -> str:
    return f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}" {style}/>'


def _text(x: int, y: int, text: str, style: str) -> str:
    printable = "".join(letter if letter.isprintable() else "\ufffd" for letter in text)  # XML has no others.
    return f'<text x="{x}" y="{y}" {style}>{escape(printable, quote=False)}</text>'
