"""A budget of memory, as a user writes it."""

from __future__ import annotations

import re
from fractions import Fraction
from numbers import Real

from gradlower.errors import InputError

_SIZE = re.compile(r"([0-9_]*\.?[0-9]+) ?(?:([kmg])(i?))?b?", re.ASCII | re.IGNORECASE)


def bytes_in(size: object) -> int | None:
    """k, M and G are powers of 1000, and Ki, Mi and Gi of 1024. None stands for no budget."""
    if size is None:
        return None
    text = f"{size:f}" if isinstance(size, Real) and not isinstance(size, bool) else size
    if isinstance(text, str) and (found := _SIZE.fullmatch(text.strip())):
        number, prefix, is_binary = found.groups()
        unit = (1024 if is_binary else 1000) ** " kmg".index((prefix or " ").lower())
        if (count := int(Fraction(number.replace("_", "")) * unit)) > 0:
            return count
    raise InputError(f"the memory is a number of bytes, or a size such as 256k or 2M, not {size!r}")
