"""A line on the terminal that shows a long command to be alive, and is gone when it ends."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from threading import Event, Thread

from xdsl.ir import Operation

from gradlower.passes.compilation import Options
from gradlower.rules.model import Rule

_QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """A thread draws it, because a step such as importing TensorFlow reports nothing."""

    def __init__(self, is_wanted: bool) -> None:
        self.step = "reading"
        self._is_shown = is_wanted and sys.stderr.isatty()
        self._rewrites = 0
        self._done = Event()
        self._thread = Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Progress:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def counting(self, options: Options) -> Options:
        def on_fire(rule: Rule, op: Operation) -> None:
            self._rewrites += 1
            if options.on_fire:
                options.on_fire(rule, op)

        return replace(options, on_fire=on_fire)

    def _draw(self) -> None:
        start = time.monotonic()
        if not self._is_shown or self._done.wait(_QUIET_SECONDS):
            return
        while not self._done.is_set():
            rewrites = f"{self._rewrites} rewrites, " if self._rewrites else ""
            line = f"{self.step}: {rewrites}{time.monotonic() - start:.0f} s"
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
            self._done.wait(_TICK_SECONDS)
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
