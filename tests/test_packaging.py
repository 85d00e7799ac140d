"""What a wheel will hold."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def test_every_package_is_listed():
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("gradlower/**/__init__.py")}
    assert set(SETTINGS["packages"]) == found | {"gradlower.patterns"}


def test_every_data_file_is_included():
    folders = [ROOT / "gradlower", ROOT / "patterns"]
    data = {x for folder in folders for x in folder.rglob("*") if x.is_file() and x.suffix != ".py"}
    included = {x for folder in folders for glob in SETTINGS["package-data"]["*"] for x in folder.glob(glob)}
    assert {path for path in data - included if "__pycache__" not in path.parts} == set()
