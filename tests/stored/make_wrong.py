"""Writes 1-wrong.tar.xz: campaigns in which version 0.1.0 stored wrong results.

It must be run with that version, commit 4cdbde3.
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

from ase.build import bulk, mx2
from make import without_this_machine

import perovflow

DOPED = {"counts": 1, "budget": 1}
CAMPAIGNS = {
    "ytterbium": {"formulas": ["YbAlO3", "YAlO3"], "budget": 2, "verify": 2},
    "sulfide": DOPED | {"host": "MoS2.vasp", "substitute": "S", "dopants": "O"},
    "silicon": DOPED | {"host": "Si.vasp", "substitute": "Si", "dopants": "Al"},
}

if __name__ == "__main__":
    with (
        tarfile.open(Path(__file__).with_name("1-wrong.tar.xz"), "x:xz") as archive,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        for file, atoms in {"MoS2.vasp": mx2(vacuum=7), "Si.vasp": bulk("Si", cubic=True)}.items():
            atoms.write(file)
            archive.add(file)
        for name, campaign in CAMPAIGNS.items():
            perovflow.run(campaign, name, workers=1)
            without_this_machine(Path(name, "store.sqlite"))
            perovflow.export(name).drop(columns="folder").to_csv(f"{name}.csv", index=False)
            for file in (f"{name}/store.sqlite", f"{name}/perovflow.json", f"{name}.csv"):
                archive.add(file)
