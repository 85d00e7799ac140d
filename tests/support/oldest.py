"""Interpreters of the oldest supported runtimes, which run in another environment: see `make test-oldest`.

The tests import this file for `Remote`. The other environment's Python runs it, and answers their calls.
"""

import os
import pickle
import subprocess
import sys
from functools import cache, partial
from itertools import count
from unittest.mock import Mock

PYTHON = os.environ.get("GRADLOWER_OLDEST_PYTHON")
_released = []  # The objects that the server may drop. The next call tells it.


@cache
def _server():
    return subprocess.Popen([PYTHON, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class Remote:
    """Stands for an object in the server. Number 0 is its `Runtimes`."""

    def __init__(self, number=0):
        self._number = number

    def __del__(self):
        _released.append(self._number)

    def __getattr__(self, method):
        return partial(self._ask, method)

    def __call__(self, /, **named):
        return self._ask("__call__", **named)

    def _ask(self, method, /, *arguments, **named):
        server, released = _server(), [_released.pop() for _ in range(len(_released))]
        pickle.dump((self._number, method, arguments, named, released), server.stdin)
        server.stdin.flush()
        if not server.stdout.peek(1):
            _server.cache_clear()
            raise AssertionError(f"the runtime crashed with status {server.wait()}")
        kind, answer = pickle.load(server.stdout)
        if kind == "error":
            raise answer
        return Remote(answer) if kind == "object" else answer


class Runtimes:
    """Only starts the interpreters, since gradlower is not installed there. Its runner drives them."""

    def litert(self, content, resolver, **options):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(model_content=content, experimental_op_resolver_type=resolver, **options)

    def micro(self, content, arena_size):
        # The package imports TensorFlow for its file tools, which are not used here.
        sys.modules.update({f"tensorflow.python.{name}": Mock() for name in ("util", "platform")})
        sys.modules["tflite_micro.tensorflow.lite.micro.compression"] = Mock()
        from tflite_micro.python.tflite_micro.runtime import Interpreter

        return Interpreter.from_bytes(content, arena_size=arena_size)


def serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The runtimes print.
    objects, numbers = {0: Runtimes()}, count(1)
    while sys.stdin.buffer.peek(1):
        number, method, arguments, named, released = pickle.load(sys.stdin.buffer)
        objects = {n: kept for n, kept in objects.items() if n == 0 or n not in released}
        try:
            answer = "value", getattr(objects[number], method)(*arguments, **named)
        except (RuntimeError, ValueError) as error:
            answer = "error", error
        if type(answer[1]).__name__ in ("Interpreter", "SignatureRunner"):
            objects[number := next(numbers)] = answer[1]
            answer = "object", number
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
