"""Starts `gradlower` and `filecheck` as forks of lit, which has imported them: start-up is most of a test."""

import gc
import os
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path

import filecheck.main

import gradlower.cli
from gradlower.api.passes import named_passes
from gradlower.dialects import DIALECTS
from gradlower.rules.library import builtin_rules

_MAINS = {"gradlower": gradlower.cli.main, "filecheck": filecheck.main.main}


def warm_up():
    for module in ("compile", "grad", "opt"):
        __import__(f"gradlower.cli.{module}")
    for load in (*DIALECTS.values(), named_passes):
        load()
    list(builtin_rules())
    gc.freeze()  # A collection in a fork would copy every page.


class Popen(subprocess.Popen):
    def __init__(self, args, **options):
        if main := _MAINS.get(Path(args[0]).name):
            options["preexec_fn"] = partial(_run_in_place_of_exec, main, args, options["env"])
        super().__init__(args, **options)


def _run_in_place_of_exec(main, args, environment):
    status = 70  # A crash.
    try:
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Also tells the parent that the program has started.
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = list(args)
        sys.stdin, sys.stdout, sys.stderr = (open(fd, mode, 1) for fd, mode in enumerate("rww"))  # noqa: SIM115
        status = main()
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status or 0)
