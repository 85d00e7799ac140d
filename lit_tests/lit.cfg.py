# lit injects `config`.
# ruff: noqa: F821
import os
import sys
from pathlib import Path

import lit.formats

here = Path(__file__).parent
config.name = "gradlower"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parent / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
