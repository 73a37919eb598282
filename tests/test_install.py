"""An installed copy needs nothing of the checkout. It borrows this environment's dependencies."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_run_and_report(tmp_path, source):
    pip = [sys.executable, "-m", "pip"]
    options = ["--no-deps", "--no-index", "--no-build-isolation"]
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        shutil.copytree(ROOT / "perovflow", tmp_path / "source" / "perovflow")
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, tmp_path / "source")
        run(*pip, "wheel", *options, "--wheel-dir", tmp_path, tmp_path / "source")
        (wanted,) = tmp_path.glob("*.whl")
    run(*pip, "install", *options, "--target", site := tmp_path / "site", wanted)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import perovflow; print(perovflow)", **there)
    program = site / "bin" / "perovflow"
    run(program, "init", "c", "--host", "SrTiO3", "--dope", "A=Ca", "--budget", "1", **there)
    assert "The best of 1 computed" in run(program, "run", "c", **there)
    run(program, "report", "c", "-o", "c.html", **there)
    assert "potential:sevennet-0" in (tmp_path / "c.html").read_text("utf-8")


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        v for k, v in project["optional-dependencies"].items() if k not in ("dev", "benchmarks")
    ]
    declared = {
        canonicalize_name(Requirement(r).name) for r in sum(extras, project["dependencies"])
    }
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("perovflow/**/*.py"))
    imported = set(
        re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)", source, re.M)
    )
    owners = packages_distributions()
    for name in {a or b for a, b in imported} - {"perovflow", *sys.stdlib_module_names}:
        assert declared & set(map(canonicalize_name, owners.get(name, [name]))), name
