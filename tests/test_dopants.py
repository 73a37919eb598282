"""Dopants in any host: sites, configurations, energies, VASP's inputs and the loop."""

from itertools import combinations

import numpy as np
import pytest
from ase.build import bulk, fcc111, mx2
from ase.constraints import FixAtoms
from helpers import ROOT, command, finished_steps, write_yaml
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.io.vasp import Incar, Kpoints, Poscar
from toy import Toy, binding

import perovflow
from perovflow import InputError, PerovflowError
from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.plan import space_of
from perovflow.campaign.selection.history import Result
from perovflow.campaign.selection.picker import Picker
from perovflow.structures.configurations import Configurations, substituted
from perovflow.structures.files import write_structure
from perovflow.structures.sites import Substitute, bonds
from perovflow.structures.slabs import lepidocrocite
from perovflow.thermo.dopants import bounded_potentials
from perovflow.thermo.hull import Hull

BRIDGING = {"element": "O", "coordination": 2, "face": "top"}
MONOLAYER = load_campaign(ROOT / "workflows" / "tio2_monolayer.yaml")


def small(**changes):
    """Nine sites of the monolayer, by the toy."""
    plain = {"host": "lepidocrocite", "supercell": [3, 3, 1], "substitute": BRIDGING}
    plain |= {"dopants": ["Pt", "Ag"], "counts": "1-4", "engine": {"model": "toy-own"}, "budget": 6}
    return plain | {"executor": {"workers": 1}} | changes


def toy_e_dopant(dopant, n):
    host = ["Ti"] * 18 + ["O"] * 36
    return (binding(host[:-n] + [dopant] * n) - binding(host)) / n


def test_the_monolayer_has_thirty_bridging_oxygens_a_face_and_nine_million_configurations():
    cell, ways = MONOLAYER.cell, MONOLAYER.configurations
    assert (cell.get_chemical_formula(), len(ways.rows)) == ("O120Ti60", 30)
    assert np.ptp(cell.positions[ways.rows, 2]) == 0
    assert [ways.count(n) for n in (1, 29, 30)] == [1, 1, 1]
    assert sum(map(ways.count, range(1, 31))) == pytest.approx(2**30 / 120, rel=0.01)


def test_sites_are_chosen_by_element_coordination_and_face():
    slab = lepidocrocite().repeat((2, 2, 1))
    slab.translate((0, 0, 11))  # across the cell's edge
    chosen = [{}, {"coordination": 4}, {"face": "both"}, {"face": "Bottom"}]
    rows = [Substitute.model_validate({"element": "o"} | each).rows(slab) for each in chosen]
    assert [len(each) for each in rows] == [16, 8, 8, 4] and set(rows[3] % 6) == {5}
    metal = fcc111("Pt", (2, 2, 3), vacuum=6, periodic=True)
    assert len(Substitute(element="Pt", coordination=9).rows(metal)) == 8


@given(st.integers(2, 4), st.integers(2, 3), st.integers(1, 4), st.integers(0, 99))
def test_counts_identities_and_draws_agree_with_brute_force(across, along, dopants, seed):
    host = lepidocrocite().repeat((across, along, 1))
    ways, random = (
        Configurations(host, Substitute(**BRIDGING).rows(host)),
        np.random.default_rng(seed),
    )
    every = [ways.at(list(sites)) for sites in combinations(range(across * along), dopants)]
    distinct = {tuple(ways.standard(doped)) for doped in every}
    assert len(distinct) == ways.count(dopants) == len({ways.identity(doped) for doped in every})
    drawn = ways.drawn(dopants, 5, random)
    assert len({ways.identity(doped) for doped in drawn}) == min(5, len(distinct))
    turned = drawn[0][ways.group[random.integers(len(ways.group))]]
    assert ways.features(turned[None]) == pytest.approx(ways.features(drawn[0][None]))


def test_a_large_dopant_starts_with_bonds_of_its_own_length():
    atoms = substituted(MONOLAYER.cell, [row := int(MONOLAYER.configurations.rows[0])], "Pt")
    partners = bonds(MONOLAYER.cell)[1][bonds(MONOLAYER.cell)[0] == row]
    assert atoms.get_distances(row, partners, mic=True) == pytest.approx([2.35] * 2, abs=0.06)


def test_bounded_chemical_potentials_by_hand():
    phases = [("TiO2", {"Ti": 1, "O": 2}, -3), ("TiO", {"Ti": 1, "O": 1}, -2.6)]
    hull, host = Hull.of([*phases, ("PtO", {"Pt": 1, "O": 1}, -0.5)]), {"Ti": 1, "O": 2}
    found = [bounded_potentials(hull, host, e, "Pt", rich) for e in host for rich in (True, False)]
    assert np.array(found) == pytest.approx(
        np.array([(-9, -1), (-1.4, 0), (0, -1), (-3.8, 0)]), abs=1e-4
    )


def test_a_campaign_gives_equation_one_for_each_dopant_in_turn(tmp_path):
    perovflow.run(small(), tmp_path, once=True)
    table = perovflow.run(small(), tmp_path)
    expected = [toy_e_dopant(*pair) for pair in zip(table.dopant, table.dopants, strict=True)]
    assert table.e_dopant.tolist() == pytest.approx(expected)
    assert table.variant.is_unique
    listed = perovflow.export(tmp_path).query("kind == 'candidate'")
    assert listed.dopant.tolist() == ["Pt"] * 3 + ["Ag"] * 3
    assert listed.bond_angle_mean.between(70, 90).all()
    assert len(perovflow.suggest(tmp_path, 2)) == 2 and "e_dopant" in str(
        perovflow.show(tmp_path, table.id[0])
    )

    steps, poorer = finished_steps(tmp_path), small(chemical_potentials={"O": -1, "Ag": -0.25})
    moved = (
        perovflow.run(poorer, tmp_path).set_index("id").e_dopant - table.set_index("id").e_dopant
    )
    assert moved[table.id].tolist() == pytest.approx(
        table.dopant.map({"Pt": -1, "Ag": -0.75}).tolist()
    )
    assert finished_steps(tmp_path) == steps


def test_a_small_space_is_used_up_and_never_repeats(tmp_path):
    table = perovflow.run(small(dopants="Pt", counts=[1, 2, 9], draws=1, budget=50), tmp_path)
    assert sorted(table.dopants) == [1, 2, 2, 2, 9]


def test_the_oxygen_correction_is_on_unless_turned_off(tmp_path):
    one = small(dopants="Pt", counts=1, engine={"model": "toy"})
    on, off = (perovflow.run(one | {"oxygen_correction": k}, tmp_path) for k in (True, False))
    assert on.e_dopant[0] - off.e_dopant[0] == pytest.approx(0.687)
    assert "but for oxygen's" in off.measured_from[0]


def test_a_host_that_the_dopants_lead_down_moves_every_result(tmp_path):
    class Trapped(Toy):
        def calculate(self, atoms=None, *_):
            super().calculate(atoms)
            if len(set(self.atoms.symbols)) == 3:
                (tmp_path / "freed").touch()
            self.results["energy"] -= (tmp_path / "freed").exists() * (len(self.atoms) > 20)

    perovflow.register_calculator("trapped-host", Trapped)
    table = perovflow.run(
        small(engine={"model": "trapped-host"}, dopants="Pt", budget=2), tmp_path / "c"
    )
    assert table.e_dopant.tolist() == pytest.approx([toy_e_dopant("Pt", n) for n in table.dopants])


def test_a_failed_host_stops_the_campaign_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_RAISE", "54")
    with pytest.raises(PerovflowError, match=r"undoped host has no result.*toy refuses"):
        perovflow.run(small(), tmp_path)


def test_picks_find_a_pattern_among_a_million_that_draws_do_not():
    space = space_of(MONOLAYER.model_copy(update={"dopants": ("Pt",), "counts": (12,)}))
    picker, ways = Picker(space), space.ways
    own = picker.histories["Pt"].results

    def energy(doped):
        return 5 + doped @ (0.1 * ways.shells[0] - 0.15 * ways.shells[1]) @ doped / 12

    for turn in range(14):
        (pick,) = picker.pick(1)
        value = energy(ways.at(list(pick.member.sites)))
        own[str(turn)] = Result(("", f"{turn:02}"), pick.member, {"e_dopant": value, "e_form": 0})
    draws = [energy(doped) for doped in ways.drawn(12, 500, np.random.default_rng(0))]
    assert min(row.values["e_dopant"] for row in own.values()) < min(draws)


def test_a_second_host_works_from_a_file_alone(tmp_path, data):
    slab = {"host": str(data / "cif" / "SrTiO3_001_slab.cif"), "dopants": "Nb", "budget": 1}
    slab |= {"substitute": {"element": "Ti", "face": "top"}, "chemical_potentials": "oxygen-rich"}
    done = command("run", write_yaml(tmp_path / "campaign.yaml", slab), "--workers", 1)
    assert done.returncode == 0 and "oxygen-rich by the potential's offline oxides" in done.stdout
    (row,) = perovflow.export(tmp_path).query("kind == 'candidate'").itertuples()
    assert row.formula == "Sr12Ti11O36Nb" and 0 < row.e_dopant < 4


def test_a_crystal_relaxes_its_lattice_once_and_a_slab_keeps_its_fixed_atoms(tmp_path):
    write_structure(bulk("MgO", "rocksalt", 4.0, cubic=True), tmp_path / "MgO", ["cif"])
    perovflow.init(tmp_path / "bulk", str(tmp_path / "MgO.cif"), {"Mg": "Ca"}, budget=1)
    (row,) = perovflow.run(tmp_path / "bulk", workers=1).itertuples()
    host, doped = (
        perovflow.show(tmp_path / "bulk", k).calculation.geometry for k in (row.parent, row.id)
    )
    assert host.cell == doped.cell and host.cell[0][0] == pytest.approx(8.5, abs=0.06)

    slab = fcc111("Cu", (2, 2, 3), vacuum=6, periodic=True)
    slab.set_constraint(FixAtoms(range(4)))
    found = perovflow.relax(slab).structure[0]
    moves = np.linalg.norm(found.positions - slab.positions, axis=1)
    assert moves[:4].max() < 1e-7 and moves[4:].min() > 1e-4


def test_the_preset_has_the_published_settings(tmp_path, vasp):
    engine = vasp | {"preset": "monolayer", "incar": {"LDAUU": {"Ag": 1}}}
    table = perovflow.run(small(engine=engine, dopants="Pt", counts=2, budget=1), tmp_path)
    assert table.e_dopant[0] == pytest.approx(toy_e_dopant("Pt", 2)) and table.origin[0] == "dft"
    relax, static = (
        Incar.from_file(f"{table.folder[0]}/1-{k}/INCAR.gz") for k in ("relax", "static")
    )
    wanted = {"ENCUT": 520, "ISMEAR": 0, "SIGMA": 0.05, "EDIFF": 1e-6, "LDIPOL": True, "IDIPOL": 3}
    assert all({tag: tags[tag] for tag in wanted} == wanted for tags in (relax, static))
    assert (relax["EDIFFG"], relax["ISIF"], relax.get("LDAU", False)) == (-0.001, 2, False)
    order = Poscar.from_file(f"{table.folder[0]}/1-static/POSCAR.gz").site_symbols
    hubbard = dict(zip(order, zip(static["LDAUU"], static["LDAUL"], strict=True), strict=True))
    assert (hubbard["Ti"], hubbard["Pt"], hubbard["O"][0]) == ((4.5, 2), (2.5, 2), 0)
    assert (
        static["LVHAR"] and static["LAECHG"] and static["DIPOL"][2] == pytest.approx(0.5, abs=0.02)
    )
    mesh = Kpoints.from_file(f"{table.folder[0]}/1-static/KPOINTS.gz")
    assert (mesh.style.name, mesh.kpts) == ("Monkhorst", [(2, 2, 1)])
    metal = Incar.from_file(perovflow.show(tmp_path, "Pt").folder / "1-static/INCAR.gz")
    assert "LDIPOL" not in metal and metal["LDAUU"] == [2.5]


@pytest.mark.parametrize("counts", ["1 to 3", "1-3", "1, 2, 3", "1 2 3", [1, "2..3"], {"To": 3}])
def test_counts_as_people_write_them(counts):
    assert load_campaign(small(counts=counts)).numbers == [1, 2, 3]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"substitute": "Fe"}, "has no Fe"),
        ({"substitute": {"element": "O", "coordination": 3}}, "18 with 2 and 18 with 4"),
        ({"counts": 10}, "10 dopants do not fit 9 sites"),
        ({"counts": "3 to 1"}, "no count of dopants"),
        ({"counts": 0}, "no count of dopants"),
        ({"dopants": "O"}, "what they replace"),
        ({"supercell": "2x2x2"}, "vacuum is along axis 3"),
        ({"supercell": [40, 40, 1]}, "limit is 2,000"),
        ({"host": "SrTiO3"}, "give a structure file"),
        ({"chemical_potentials": {"Fe": -1}}, "neither replaced nor a dopant"),
        ({"chemical_potentials": {"O": 1}}, "less than or equal to 0"),
        ({"chemical_potentials": "oxygen_poor"}, "scale of its own"),
    ],
)
def test_bad_settings_name_their_cause(changes, cause):
    with pytest.raises(PerovflowError, match=cause):
        perovflow.check(small(**changes))


@given(
    st.text("OPt124 ,-.tox:", max_size=8),
    st.sampled_from(["substitute", "counts", "supercell", "dopants"]),
)
def test_any_text_is_read_or_refused(text, key):
    try:
        assert load_campaign(small(**{key: text})).configurations.rows.size
    except InputError as error:
        assert key in str(error)


def mos2_campaign(folder, times, engine):
    (sheet := mx2(vacuum=7)).set_pbc(True)
    write_structure(sheet, folder / "MoS2", ["vasp"])
    own = {"host": str(folder / "MoS2.vasp"), "supercell": [times, times, 1], "dopants": "O"}
    return own | {"substitute": "S", "counts": 1, "budget": 1, "engine": engine}


def test_one_oxygen_does_not_turn_on_u_for_the_whole_host(tmp_path, vasp):
    with pytest.raises(InputError, match="Mo with U beside O or F and without U elsewhere"):
        perovflow.check(mos2_campaign(tmp_path, 3, "potential"))
    small, large = (
        perovflow.run(mos2_campaign(tmp_path, n, vasp), tmp_path / str(n)).e_dopant[0]
        for n in (3, 4)
    )
    hosts = (["Mo"] * n**2 + ["S"] * 2 * n**2 for n in (3, 4))
    by_toy = [binding([*host[:-1], "O"]) - binding(host) for host in hosts]
    assert [small, large] == pytest.approx(by_toy, abs=1e-3)
    incars = map(Incar.from_file, tmp_path.glob("3/runs/*/*/*static/INCAR*"))
    assert {incar.get("LDAU", False) for incar in incars} == {False}


def test_one_dopant_does_not_make_the_whole_host_an_anion(tmp_path):
    write_structure(bulk("Si", cubic=True), tmp_path / "Si", ["vasp"])
    own = {"host": str(tmp_path / "Si.vasp"), "substitute": "Si", "dopants": "Al", "counts": 1}
    own |= {"budget": 1, "executor": {"workers": 1}}
    small, large = (
        perovflow.run(own | {"supercell": times}, tmp_path / times).e_dopant[0]
        for times in ("2x2x1", "2x2x2")
    )
    assert large == pytest.approx(small, abs=0.2) and 0 < large < 1


def test_the_ranking_is_by_energy_whatever_the_dopant(tmp_path):
    table = perovflow.run(small(budget=8), tmp_path)
    assert table.e_dopant.is_monotonic_increasing and set(table.dopant) == {"Pt", "Ag"}


def test_the_best_configuration_can_be_verified(tmp_path, vasp):
    table = perovflow.run(small(budget=2, dopants="Pt", verify=1), tmp_path)
    assert table.verdict.tolist() == ["inconclusive", ""]
    by_dft = perovflow.verify(tmp_path, 1, vasp | {"functional": "pbesol"}).iloc[0]
    assert by_dft.engine.startswith("vasp") and by_dft.verdict == "confirmed", by_dft.evidence
    assert by_dft.e_dopant == pytest.approx(table.e_dopant[0], abs=1e-3)
