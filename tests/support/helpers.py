"""What several test modules need."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from perovflow.execution.processes import TAG
from perovflow.stores.database import read_address

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "perovflow"]


def offer_toy(folder):
    """Offers the toy as an installed package would, to this process and to those it starts."""
    (info := folder / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    points = "[perovflow.calculators]\ntoy = toy:CORRECTED\ntoy-own = toy:OWN\n"
    points += "[perovflow.properties]\nbulk_modulus = outside:BULK_MODULUS\n"
    points += "[perovflow.surrogates]\nforest = outside:Forest\n"
    (info / "entry_points.txt").write_text(points)
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), str(ROOT / "tests" / "support")])


def toy_campaign(**changes):
    """(La,Sr,Ca)(Fe,Co,Mn)O3 by the toy calculator, which needs no references."""
    sites = {"A": {"dopants": ["Sr", "Ca"]}, "B": {"dopants": ["Co", "Mn"]}}
    plain = {"objective": "formation_energy", "verify": 0, "picks": {"shortlist": 0}, "budget": 6}
    return {"host": "LaFeO3", "sites": sites, "engine": {"model": "toy"}} | plain | changes


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    YAML(typ="safe").dump(data, path)
    return path


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def launch(*arguments, stderr=subprocess.PIPE, **environment):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        text=True,
        start_new_session=True,
    )


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def workers_of(directory):
    """The live processes that this campaign's drivers started."""
    key, found = read_address(directory).campaign, []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(TAG, "").startswith(key):
                found.append(process)
    return found


def finished_steps(directory):
    return sorted(directory.glob("runs/*/*/*/outcome.json"))
