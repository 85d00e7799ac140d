"""The middle stands without a back end, and every pass stands without the others."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gradlower
from gradlower.api.passes import named_passes
from gradlower.backends import target_named, target_names
from gradlower.cli import main

PACKAGE = Path(gradlower.__file__).parent
ROOT = PACKAGE.parent
STEP = ROOT / "examples" / "digits" / "step.mlir"


def test_only_the_back_end_its_reader_and_trainable_name_a_builtin():
    naming = {
        path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if '"tfl.' in path.read_text("utf-8")
    }
    assert {path.parent.parts[:2] for path in naming} == {
        ("backends", "tflite"),
        ("frontends", "tflite"),
        ("training",),
    }


def test_the_rest_works_without_the_back_end(tmp_path):
    without = shutil.ignore_patterns("tflite", "tfl", "litert", "micro")
    shutil.copytree(PACKAGE, tmp_path / "gradlower", ignore=without)
    shutil.copytree(ROOT / "patterns", tmp_path / "gradlower" / "patterns", ignore=without)
    script = (
        "import sys, gradlower; from gradlower.cli import main;"
        "assert gradlower.__file__.startswith(sys.argv[2]);"
        "passes = ['--lower-control-flow', '--lower-state', '--lower-gradients'];"
        "assert main(['opt', sys.argv[1], *passes]) == 0;"
        "gradlower.grad(gradlower.lower(sys.argv[1]));"
        "assert main(['compile', sys.argv[1], '-o', 'x']) == 1;"
        "assert 'ai_edge_litert' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, STEP, tmp_path], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "gradlower: error: unknown target 'litert'\n")


@pytest.mark.parametrize("name", named_passes())
@pytest.mark.parametrize("program", ["control/lists.mlir", "passes/state.mlir", "errors/causes_only.mlir"])
def test_a_pass_that_runs_alone_succeeds_or_gives_a_diagnostic(name, program, capsys):
    status = main(["opt", str(ROOT / "lit_tests" / program), f"--{name}"])
    printed = capsys.readouterr()
    assert "error:" in printed.err if status else gradlower.load(printed.out)


@pytest.mark.parametrize("target", target_names())
def test_the_passes_one_by_one_give_what_compile_gives(target, tmp_path):
    flags = [f"--{x.name}" for x in target_named(target).pipeline]
    assert main(["opt", str(STEP), *flags, "--target", target, "-o", str(tmp_path / "opt.mlir")]) == 0
    assert (tmp_path / "opt.mlir").read_bytes() == gradlower.compile(
        STEP, tmp_path / "all.mlir", target=target
    )


def test_the_manual_lists_every_pass_of_the_pipelines():
    listed = set(re.findall(r"`([a-z-]+)`", (ROOT / "docs" / "architecture.md").read_text("utf-8")))
    assert {x.name for name in target_names() for x in target_named(name).pipeline} <= listed
