"""Where this machine's POTCARs are, and whether they are those that the settings mean."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from monty.io import zopen
from monty.os.path import zpath

from perovflow.engines.vasp.scheme import TRIVALENT_YB, potcar_label, released_label
from perovflow.engines.vasp.settings import VaspSettings

# Where pymatgen's layout keeps each release.
RELEASE_FOLDERS = {
    "PBE": "POT_GGA_PAW_PBE",
    "PBE_52": "POT_GGA_PAW_PBE_52",
    "PBE_54": "POT_GGA_PAW_PBE_54",
    "PBE_64": "POT_PAW_PBE_64",
}
NO_TRIVALENT_YB = (
    "Yb needs the Yb_3 POTCAR, since Yb_2 is wrong for its oxides, and only VASP's PBE_54 and "
    "PBE_64 releases have it. Copy the folder Yb_3 from one of them into {folder}, or unpack that "
    "release beside this one. No setting needs to change."
)


def _release_folder(engine: VaspSettings) -> Path | None:
    """The release's own folder, whether the setting names it or pymatgen's folder above."""
    from pymatgen.core import SETTINGS

    if not (named := engine.potcar_dir or SETTINGS.get("PMG_VASP_PSP_DIR")):
        return None
    root = Path(named).expanduser().absolute()
    folders = RELEASE_FOLDERS | SETTINGS.get("PMG_VASP_PSP_SUB_DIRS", {})
    return below if (below := root / folders[engine.potcar_release]).is_dir() else root


def _file(folder: Path, potcar: str) -> Path | None:
    places = (folder / f"POTCAR.{potcar}", folder / potcar / "POTCAR")
    return next((file for place in places if (file := Path(zpath(str(place)))).is_file()), None)


def _title(file: Path) -> str:
    with zopen(file, "rt", encoding="latin-1") as opened:
        title = re.search(r"TITEL *=(.*)", str(opened.read(4000)))
    return title[1].strip() if title else ""


def _borrowed_yb(folder: Path) -> Path | None:
    """From a release that lies beside this one. An LDA release has a Yb_3 too."""
    wanted = ["PAW_PBE", *str(released_label(*TRIVALENT_YB)).split()]
    for other in sorted({*folder.parent.glob("*"), *folder.resolve().parent.glob("*")}):
        with suppress(OSError, EOFError):  # it may be someone else's folder
            if (file := _file(other, TRIVALENT_YB[0])) and _title(file).split()[:3] == wanted:
                return file
    return None


def potcar_files(engine: VaspSettings, elements: Collection[str]) -> dict[str, Path]:
    """By the POTCAR's name, as far as they are installed."""
    if (folder := _release_folder(engine)) is None:
        return {}
    found = {name: _file(folder, name) for name in sorted(map(engine.potcar_of, elements))}
    if TRIVALENT_YB[0] in found:
        found[TRIVALENT_YB[0]] = found[TRIVALENT_YB[0]] or _borrowed_yb(folder)
    return {name: file for name, file in found.items() if file}


def potcar_problems(engine: VaspSettings, elements: Collection[str]) -> list[str]:
    folder, release = _release_folder(engine), engine.potcar_release
    if folder is None:
        return ["No POTCARs are set up: set engine.potcar_dir, or pymatgen's PMG_VASP_PSP_DIR."]
    wanted = {engine.potcar_of(symbol): engine.potcar_label(symbol) for symbol in elements}
    found = {
        name: potcar_label(_title(file)) or "without a TITEL line"
        for name, file in potcar_files(engine, elements).items()
    }
    missing = sorted(set(wanted) - set(found))
    problems = [f"{folder} has no POTCAR {', '.join(missing)}."] if missing else []
    if TRIVALENT_YB[0] in missing:
        problems.append(NO_TRIVALENT_YB.format(folder=folder))
    if other := [f"{label} for {wanted[n]}" for n, label in found.items() if label != wanted[n]]:
        problems.append(
            f"{folder} is not VASP's {release} release: it has {', '.join(other)}, whose energies "
            "differ. Point engine.potcar_dir at that release, or name yours in "
            "engine.potcar_release; the campaign then computes its own references."
        )
    return problems
