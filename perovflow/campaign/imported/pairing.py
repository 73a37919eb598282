"""Finds, among imported runs, the hosts and their cells with one oxygen less."""

from collections import Counter, defaultdict

import numpy as np
from ase.geometry import get_distances

from perovflow.engines.vasp.suitability import open_shells
from perovflow.records import Calculation, Vacancies, VacancySite, digest
from perovflow.structures.families import formula_units
from perovflow.structures.vacancies import equivalent_oxygens, site_name, surroundings, vacant_site
from perovflow.thermo.vacancies import SUMMARY

# Hosts and defects that differ in this, or in k-points, are paired, but get no vacancy energy.
OFTEN_FORGOTTEN = "LASPH"
SMEARED = 0.01  # eV in the cell. With less, the bands have a gap and the smearing does not matter.
# A vacancy's two electrons can turn its two low-spin Co neighbours high-spin, and do no more.
NEIGHBOURS, MOST_MOMENT = 2, 8.5  # μB
OTHER_SPIN = 2.5  # μB on one ion


def _family(run: Calculation, more_oxygen: int) -> str:
    counts = run.geometry.counts + Counter(O=more_oxygen)
    settings = {tag: v for tag, v in run.scheme.settings.items() if tag != OFTEN_FORGOTTEN}
    return digest([run.scheme.method, settings, run.outcomes[-1].basis, counts])


def _ions_in_another_state(host: Calculation, defect: Calculation) -> int:
    """How many cations have turned or lost their moments, unless all have turned."""
    moments = host.geometry.moments, defect.geometry.moments
    if not all(moments) or max(abs(m) for each in moments for m in each or ()) < OTHER_SPIN / 2:
        return 0
    ours, theirs = host.geometry.atoms(), defect.geometry.atoms()
    ours, theirs = ours[ours.numbers != 8], theirs[theirs.numbers != 8]
    same = get_distances(ours.positions, theirs.positions, ours.cell, True)[1].argmin(axis=1)
    before, after = ours.get_initial_magnetic_moments(), theirs.get_initial_magnetic_moments()[same]
    return min(int((np.abs(before - sign * after) > OTHER_SPIN).sum()) for sign in (1, -1))


def _spin_mismatch(host: Calculation, defect: Calculation) -> str:
    # A host of closed shells has the same energy with spin as without.
    closed = not host.settings["spin"] and not open_shells(host.outcomes[-1])
    if host.settings["spin"] != defect.settings["spin"] and not closed:
        return "differ in spin polarisation (ISPIN)"
    first, second = (run.settings["magnetization"] for run in (host, defect))
    if None not in (first, second) and abs(abs(first) - abs(second)) > MOST_MOMENT:
        return f"differ in magnetic order ({abs(first):.0f} and {abs(second):.0f} μB)"
    return "differ in magnetic order" * (_ions_in_another_state(host, defect) > NEIGHBOURS)


def _mismatch(host: Calculation, defect: Calculation) -> str:
    """How they differ, or may, if they do."""
    ours, theirs = host.settings, defect.settings
    if host.scheme_id != defect.scheme_id:
        return f"differ in {OFTEN_FORGOTTEN}"
    if not ("numerics" in ours and "numerics" in theirs):
        return "may differ in spin or precision, which is unknown until both are imported again"
    if not (ours["mesh"] and theirs["mesh"]):
        return "may differ in the mesh of k-points, which an old OUTCAR gives only with its KPOINTS"
    if ours["mesh"] != theirs["mesh"]:
        return f"differ in the mesh of k-points ({ours['mesh']}, {theirs['mesh']})"
    for tag, value in ours["numerics"].items():
        if value != (other := theirs["numerics"].get(tag)):
            return f"differ in {tag} ({value}, {other})"
    smeared = max(ours["smearing_energy"], theirs["smearing_energy"]) > SMEARED
    if smeared and ours["smearing"] != theirs["smearing"]:
        return f"differ in smearing ({ours['smearing']}, {theirs['smearing']})"
    return _spin_mismatch(host, defect)


def _flaw(host: Calculation, defect: Calculation) -> str:
    """Why one of them is no ground state, so that even their raw difference means nothing."""
    for run in (defect, host):
        if run.excluded and not run.settings.get("only_strained"):
            return f"{run.folder} cannot be used, since {run.excluded}"
    return ""


def _objection(host: Calculation, defect: Calculation) -> str:
    """Why the two give no vacancy energy. A defect is rightly strained, in its host's lattice."""
    if flaw := _flaw(host, defect):
        return flaw
    if differs := _mismatch(host, defect):
        return (
            f"{host.folder} and {defect.folder} {differs}, and their difference includes its effect"
        )
    if host.excluded:
        return f"{host.folder} cannot be a host, since {host.excluded}"
    for run in (defect, host):
        if run.outcomes[-1].max_force is None:
            return f"{run.folder} may not be relaxed, since its output has no forces"
    return ""


def _vacancies(host: Calculation, defects: list[tuple[Calculation, int]]) -> Vacancies:
    """Of several runs that end on equivalent sites, the lowest counts."""
    atoms = host.geometry.atoms()
    first, around = equivalent_oxygens(atoms), surroundings(atoms)
    sound = [pair for pair in defects if not _objection(host, pair[0])]
    listed = sound or [pair for pair in defects if not _flaw(host, pair[0])]
    uncounted = Counter(first.values())
    sites = [
        VacancySite(
            calculation=c.id,
            name=site_name(k, around[k]),
            multiplicity=uncounted.pop(first[k], 0),
            difference=c.total - host.total,
        )
        for c, k in sorted(listed, key=lambda pair: pair[0].total)
    ]
    return Vacancies(
        cause="" if sound else f"no vacancy energy: {_objection(host, (listed or defects)[0][0])}",
        sites=sites,
        atoms=host.atoms,
        oxygens=len(first),
        units=formula_units(host),
        sampled=bool(uncounted),
    )


def _unpaired(run: Calculation) -> Calculation:
    kept = {
        name: value
        for name, value in run.properties.items()
        if name not in ("vacancy_difference", *SUMMARY)
    }
    return run.updated(parent="", measured_from="", vacancies=None, properties=kept)


def _as_defect(run: Calculation, host: Calculation) -> Calculation:
    differs = _mismatch(host, run)
    return run.updated(
        parent=host.id,
        properties=run.properties | {"vacancy_difference": run.total - host.total},
        measured_from="its host alone" + f"; the two {differs}" * bool(differs),
    )


def paired(runs: list[Calculation]) -> list[Calculation]:
    """Those of the finished runs that are a host or its defect, or were, marked afresh."""
    fresh = {run.id: _unpaired(run) for run in sorted(runs, key=lambda c: (c.total, c.id))}
    oxides = [
        c
        for c in fresh.values()
        if 0 < c.geometry.counts["O"] < c.atoms
        if not c.settings.get("charge")
    ]
    hosts, defects = defaultdict(list), defaultdict(list)
    for run in oxides:
        hosts[_family(run, 0)].append(run)
    for run in oxides:
        fitting = [
            (host, site)
            for host in hosts.get(_family(run, 1), ())
            if (site := vacant_site(host.geometry.atoms(), run.geometry.atoms())) is not None
        ]
        if not fitting:
            continue
        host, site = min(
            fitting, key=lambda pair: (bool(_flaw(pair[0], run)), bool(_objection(pair[0], run)))
        )
        defects[host.id].append((run, site))
        if not _flaw(host, run):
            fresh[run.id] = _as_defect(run, host)
    for name, found in defects.items():
        fresh[name] = fresh[name].updated(vacancies=_vacancies(fresh[name], found))
    return [fresh[run.id] for run in runs if run.id in defects or fresh[run.id] != run]
