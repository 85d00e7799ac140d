"""Which `fn`s a rule file can call."""

from collections import Counter
from pathlib import Path

from gradlower.rules.helpers import HELPERS
from gradlower.rules.library import _builtin_files, builtin_function

FILES = {file.source.name.removeprefix("patterns/"): file for file in _builtin_files()}


def test_a_built_in_file_sees_its_own_functions_and_the_libraries_around_it():
    micro, sums = FILES["targets/micro/windows.rules"], FILES["targets/tflite/sums.rules"]
    assert micro.find_function("reshaped") is FILES["lib/shapes.rules"].functions["reshaped"]
    assert sums.find_function("in_blocks") and not micro.find_function("in_blocks")
    own = FILES["targets/litert/convolutions.rules"].functions
    assert own and not any(map(micro.find_function, own))


def test_every_built_in_function_parses_in_its_scope():
    assert all(function.definition for file in FILES.values() for function in file.functions.values())


def test_no_function_takes_the_name_of_a_helper_or_of_a_shared_function():
    names = Counter([*HELPERS, *(name for file in FILES.values() for name in file.functions)])
    shared = [name for path, file in FILES.items() if "lib/" in path for name in file.functions]
    assert [name for name in (*HELPERS, *shared) if names[name] > 1] == []


def test_users_can_call_every_function_of_the_first_release():
    """A second `fn` of such a name could take over its callers."""
    listed = (Path(__file__).parents[1] / "fixtures/v1/functions.txt").read_text().splitlines()
    for name, arity in map(str.split, listed):
        assert [x.functions[name] for x in FILES.values() if name in x.functions] == [builtin_function(name)]
        assert len(builtin_function(name).parameters) == int(arity), name
