"""Results as Markdown."""

import math
from statistics import geometric_mean


def spelt(number):
    return "-" if math.isnan(number) else f"{number:.3g}" if number < 100 else f"{number:.0f}"


def measured(results, cell):
    return [number for number in map(cell, results.values()) if not math.isnan(number)]


def print_table(results, columns):
    """A column whose title has a slash is a ratio, and gets a geometric mean."""
    rows = [[name, *(spelt(cell(result)) for cell in columns.values())] for name, result in results.items()]
    means = [
        f"{geometric_mean(measured(results, cell) or [math.nan]):.2f}" if "/" in title else ""
        for title, cell in columns.items()
    ]
    for row in [["Model", *columns], ["---"] * (len(columns) + 1), *rows, ["geometric mean", *means]]:
        print("| " + " | ".join(row) + " |")
    print()


def misses(limits):
    """`limits` maps each target to what was found and the most that it may be."""
    return [
        f"missed: {what} is {found:.3g}, over {most}"
        for what, (found, most) in limits.items()
        if found > most
    ]
