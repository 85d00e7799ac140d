"""Imports point one way."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import gradlower

PACKAGE = Path(gradlower.__file__).parent
# A module may import from its own part and from the layers below.
LAYERS = [
    {"cli", "__init__", "universe"},
    {"api"},
    {"checker", "training"},
    {"frontends", "autodiff"},
    {"backends"},
    {"passes"},
    {"interpreter", "samples"},
    {"rules"},
    {"analysis"},
    {"dialects"},
    {"errors", "registry"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def imported_names(path):
    """Also those that a function imports, or only a type checker."""
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
    return [name for name in names if name.split(".")[0] == "gradlower"]


def imported_parts(path):
    return [name.split(".")[1] for name in imported_names(path) if "." in name]


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in imported_names(path)}
        for module, path in MODULES.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()  # A CycleError names the circle.


def test_no_part_imports_its_own_layer_or_a_higher_one():
    upward = {
        f"{path.relative_to(PACKAGE)} imports {imported}"
        for path in PACKAGE.rglob("*.py")
        for part in [path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for imported in imported_parts(path)
        if imported != part and DEPTH[imported] <= DEPTH[part]
    }
    assert upward == set()


def test_every_public_name_resolves():
    assert all(getattr(gradlower, name).__doc__ for name in gradlower.__all__)


def test_lowering_and_compiling_never_import_tensorflow(tmp_path):
    """Nor, without bf16, ml_dtypes: that import alone doubles the start-up time."""
    step = PACKAGE.parent / "examples" / "digits" / "step.mlir"
    script = (
        "import sys, gradlower; gradlower.compile(sys.argv[1], sys.argv[2]); gradlower.compile(sys.argv[2]);"
        "assert not {'tensorflow', 'keras', 'ml_dtypes'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, step, tmp_path / "step.tflite"], check=True)
