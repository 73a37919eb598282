"""perovflow.import_runs beside pymatgen's drone, on ten copies of each public VASP folder that
has a vasprun.xml. Both use two processes; perovflow also reads the OUTCAR, judges and stores."""

import os
import shutil
import tempfile
import time
import warnings
from multiprocessing import Pool
from pathlib import Path

from pymatgen.apps.borg.hive import VaspToComputedEntryDrone

import perovflow

DATA = Path(os.environ.get("PEROVFLOW_DATA", Path(__file__).parents[2] / "shared" / "data"))


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        sources = [file.parent for file in DATA.glob("vasp/*/vasprun.xml.gz")]
        folders = [
            str(shutil.copytree(s, Path(name, "runs", str(n), s.name)))
            for n in range(10)
            for s in sources
        ]
        began = time.perf_counter()
        with Pool(2) as pool:
            pool.map(VaspToComputedEntryDrone(inc_structure=True).assimilate, folders)
        print(f"pymatgen: {time.perf_counter() - began:.1f} s for {len(folders)} folders")
        for label in ("perovflow", "perovflow, again"):
            began = time.perf_counter()
            perovflow.import_runs(Path(name, "runs"), Path(name, "campaign"), workers=2)
            print(f"{label}: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
