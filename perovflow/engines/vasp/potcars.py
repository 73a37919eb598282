"""Whether the POTCARs on this machine are those that the settings mean."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from monty.io import zopen
from monty.os.path import zpath

from perovflow.engines.vasp.scheme import potcar_label, released_label

if TYPE_CHECKING:
    from perovflow.engines.vasp.engine import Vasp


def _installed_label(folder: Path, potcar: str) -> str | None:
    for place in (folder / f"POTCAR.{potcar}", folder / potcar / "POTCAR"):
        if Path(file := zpath(str(place))).is_file():
            with zopen(file, "rt", encoding="latin-1") as opened:
                title = re.search(r"TITEL *=(.*)", str(opened.read(4000)))
            return potcar_label(title[1]) if title else "without a TITEL line"
    return None


def potcar_problems(engine: "Vasp", elements: Collection[str]) -> list[str]:
    folder, release = engine.potcar_folder(), engine.potcar_release
    if folder is None:
        return ["No POTCARs are set up: set engine.potcar_dir, or pymatgen's PMG_VASP_PSP_DIR."]
    found = {
        name: _installed_label(folder, name) for name in sorted(map(engine.potcar_of, elements))
    }
    missing = [name for name, label in found.items() if label is None]
    other = [
        f"{label} for {released_label(name, release)}"
        for name, label in found.items()
        if label not in (None, released_label(name, release))
    ]
    problems = [f"{folder} has no POTCAR {', '.join(missing)}."] if missing else []
    if other:
        problems.append(
            f"{folder} is not VASP's {release} release: it has {', '.join(other)}, whose energies "
            "differ. Point engine.potcar_dir at that release, or name yours in "
            "engine.potcar_release; the campaign then computes its own references."
        )
    return problems
