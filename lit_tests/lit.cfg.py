# lit injects `config`.
# ruff: noqa: F821
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lit.formats
import lit.TestRunner

here = Path(__file__).parent
config.name = "gradlower"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parent / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

if sys.platform == "linux":  # Elsewhere lit's workers are no forks, and would not inherit this.
    sys.path.append(str(here))
    import forking

    forking.warm_up()
    lit.TestRunner.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": forking.Popen})
