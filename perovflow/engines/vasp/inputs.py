"""The inputs of one step, as an atomate2 maker and the structure to give it."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import spglib
from atomate2.vasp.files import write_vasp_input_set
from atomate2.vasp.jobs.mp import MPGGARelaxMaker, MPGGAStaticMaker
from pymatgen.core import SETTINGS, Structure
from pymatgen.io.vasp.inputs import Kpoints

from perovflow.engines.dipole import middle, slab_axis
from perovflow.engines.vasp.overrides import PER_ELEMENT, UNLISTED
from perovflow.engines.vasp.potcars import potcar_files
from perovflow.engines.vasp.settings import VaspSettings
from perovflow.engines.vasp.tags import DIPOLE, GRIDS, RELAXATION
from perovflow.records import Start
from perovflow.structures.files import to_pymatgen
from perovflow.structures.slabs import vacuum_axes

# The Materials Project's relaxation stops on an energy change that grows with the cell.
CONVERGENCE = {"EDIFF": 1e-5, "EDIFFG": -0.05}
# Tetrahedra give a metal wrong forces, for which custodian would run the relaxation again.
RELAXATION_SMEARING = {"ISMEAR": 0, "SIGMA": 0.05}
# The dipole correction converges slowly, and gives wrong forces until it has.
DIPOLE_CONVERGENCE = {"EDIFF": 1e-6, "NELM": 200, "AMIN": 0.01}
METAL_KPOINTS = 500  # per Å⁻³
# What suits an oxide's cell need not suit its elements, which later campaigns reuse.
NOT_FOR_ELEMENTS = {*DIPOLE, *GRIDS} | set(
    "KSPACING NBANDS ISPIN ISIF ISMEAR SIGMA KPAR LATTICE_CONSTRAINTS".split()
)
# Å. VASP's own tolerance lies between these, and so do those that custodian tries.
EXACT, NEARLY = 1e-6, 5e-3


def vasp_order(start: Start) -> list[int]:
    """The atoms, with each element's together and oxygen last."""
    symbols = start.geometry.symbols
    return sorted(range(len(symbols)), key=lambda k: (symbols[k] == "O", symbols.index(symbols[k])))


def vasp_structure(start: Start) -> Structure:
    order, moments = vasp_order(start), start.geometry.moments
    assert moments is not None
    structure = to_pymatgen(start.atoms()[order])
    return structure.add_site_property("magmom", [moments[k] for k in order])


def _hubbard(engine: VaspSettings, symbols: set[str]) -> dict[str, Any]:
    """Whole tables, since pymatgen replaces its own with whatever it is given."""
    values = {e: engine.ulj(e) for e in symbols if engine.hubbard(e)}
    if not (values and engine.uses_u(symbols)):
        return {"LDAU": False}
    tables = {
        tag: {e: v[k] for e, v in values.items()}
        for k, tag in enumerate(("LDAUU", "LDAUL", "LDAUJ"))
    }
    return {"LDAU": True, **tables}


def _dipole(start: Start, static: bool) -> dict[str, Any]:
    """A slab's two faces must not feel each other across the vacuum."""
    if (axis := slab_axis(start)) is None:
        return {}
    centre = [round(middle(start, axis), 4) if k == axis else 0.5 for k in range(3)]
    tags = {"LDIPOL": True, "IDIPOL": axis + 1, "DIPOL": centre, "LVHAR": static}
    return DIPOLE_CONVERGENCE | tags


def _symmetry(start: Start) -> dict[str, Any]:
    """Off, if the lattice is nearly but not exactly of a higher type, as a relaxed one often is.

    VASP may then class it and its reciprocal differently, and stop: "Inconsistent Bravais lattice".
    """
    lattice = (start.geometry.cell, [(0, 0, 0)], [1])
    exact, near = (spglib.get_symmetry(lattice, symprec=within) for within in (EXACT, NEARLY))
    return (
        {} if exact and near and len(exact["rotations"]) == len(near["rotations"]) else {"ISYM": 0}
    )


def _without_vacuum_kpoints(generator: Any, start: Start) -> Any:
    """A density takes the vacuum for a direction of the crystal, if the cell is short."""
    across = vacuum_axes(start.geometry.atoms())
    if not across or not (kpoints := replace(generator, structure=vasp_structure(start)).kpoints):
        return generator
    a, b, c = (1 if axis in across else n for axis, n in enumerate(kpoints.kpts[0]))
    return replace(generator, user_kpoints_settings=Kpoints.gamma_automatic((a, b, c)))


def vasp_maker(engine: VaspSettings, start: Start, step: str) -> Any:
    static, symbols = step == "static", set(start.geometry.symbols)
    own = {t.removeprefix(UNLISTED): v for t, v in engine.tags.items() if t not in PER_ELEMENT}
    tags = CONVERGENCE | ({} if static else RELAXATION_SMEARING) | _dipole(start, static)
    tags |= _symmetry(start) | own | _hubbard(engine, symbols)
    mesh: Any = engine.kpoints
    if start.reference:
        tags = {tag: value for tag, value in tags.items() if tag not in NOT_FOR_ELEMENTS}
        mesh = (1, 1, 1) if start.fixed_cell else METAL_KPOINTS
        tags |= RELAXATION_SMEARING if start.fixed_cell or not static else {}
    if start.fixed_cell:
        tags["ISIF"] = 2
    if static:
        tags = {tag: value for tag, value in tags.items() if tag not in RELAXATION}
        tags = ({"LAECHG": True, "LCHARG": True} if start.dopants else {}) | tags  # for Bader
        tags["IBRION"] = -1  # VASP's default here; atomate2 cannot read a run that leaves it out
    if mesh:
        grid = Kpoints.gamma_automatic if engine.gamma_centred else Kpoints.monkhorst_automatic
        mesh = {"reciprocal_density": mesh} if isinstance(mesh, int) else grid(mesh)
    maker = MPGGAStaticMaker() if static else MPGGARelaxMaker()
    maker.input_set_generator = replace(
        maker.input_set_generator,
        sort_structure=False,
        user_incar_settings=tags,
        user_kpoints_settings=mesh or {},
        user_potcar_settings={e: engine.potcar_of(e) for e in symbols},
        user_potcar_functional=engine.potcar_release,
    )
    if not isinstance(mesh, Kpoints):
        maker.input_set_generator = _without_vacuum_kpoints(maker.input_set_generator, start)
    # Tags from a user's atomate2 settings would change the scheme behind the campaign's back.
    maker.write_input_set_kwargs = {"apply_incar_updates": False}
    return maker


@contextmanager
def pymatgen_set_up(engine: VaspSettings, elements: Collection[str]) -> Iterator[None]:
    """Shows pymatgen the POTCARs, and hushes its advice on choices that are checked already."""
    before = dict(SETTINGS)
    # It looks in one folder, and Yb_3 may lie in another release's.
    with TemporaryDirectory() as links, warnings.catch_warnings(action="ignore"):
        for name, file in potcar_files(engine, elements).items():
            packed = file.name.removeprefix("POTCAR").removeprefix(f".{name}")
            Path(links, f"POTCAR.{name}{packed}").symlink_to(file)
        SETTINGS.update(PMG_VASP_PSP_DIR=links, PMG_VASP_PSP_SUB_DIRS={engine.potcar_release: "."})
        try:
            yield
        finally:
            SETTINGS.clear()
            SETTINGS.update(before)


def write_inputs(
    engine: VaspSettings, start: Start, step: str, folder: Path, with_potcar: bool
) -> None:
    with pymatgen_set_up(engine, start.geometry.counts):
        maker = vasp_maker(engine.for_step(step), start, step)
        options = maker.write_input_set_kwargs | {
            "potcar_spec": not with_potcar,
            "clean_prev": False,
        }
        write_vasp_input_set(vasp_structure(start), maker.input_set_generator, folder, **options)
