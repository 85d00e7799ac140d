"""Users' text as C identifiers and in comments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

# The keywords of C and C++, and the lower-case macros that compilers and standard headers define.
_RESERVED = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum errno explicit export extern false far float
    for friend goto i386 if imaginary inline int interface linux long math_errhandling mips mutable
    namespace near new noexcept noreturn not not_eq nullptr operator or or_eq pixel private protected public
    register reinterpret_cast requires restrict return short signed sizeof small static static_assert
    static_cast stderr stdin stdout struct sun switch template this thread_local throw true try typedef
    typeid typename typeof typeof_unqual union unix unsigned using vector virtual void volatile while xor
    xor_eq
"""
_LONGEST = 120


class Namespace:
    """Hands out lower-case ASCII identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_RESERVED.split(), *taken}

    def take(self, text: str, prefix: str = "tensor") -> str:
        """`prefix` goes before a name that starts with no letter."""
        stem = identifier(text, prefix)
        name, count = stem, 0
        while name in self._taken or name.endswith("_t"):  # Standard types end so.
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def identifier(text: str, prefix: str) -> str:
    """Old compilers take only ASCII, so any other letter is spelt as its code point."""
    spelt = re.sub(r"[^\W\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", text)
    name = re.sub(r"[^a-z0-9]+", "_", spelt.lower())[:_LONGEST].strip("_")
    return name if name[:1].isalpha() else f"{prefix}_{name}".rstrip("_")


def quoted(value: object) -> str:
    """JSON that can stand in a comment: it neither ends that, nor starts another, nor holds a trigraph."""
    text = json.dumps(value, ensure_ascii=False)
    text = "".join(x if x.isprintable() else json.dumps(x)[1:-1] for x in text)
    return re.sub(r"(?<=/)\*|\*(?=/)|\?(?=\?)", lambda found: f"\\u{ord(found[0]):04x}", text)
