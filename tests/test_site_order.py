"""Each site of a user's file keeps its own occupancy, wherever the file is used."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from ase.io import read
from cifs import double, layered, magnetic, saved
from helpers import toy_campaign
from hypothesis import given
from hypothesis import strategies as st

import perovflow
from perovflow import InputError
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.potential import Potential
from perovflow.engines.search import Searcher
from perovflow.structures.build import start_from_formula
from perovflow.structures.cell import Cell
from perovflow.structures.families import PEROVSKITES
from perovflow.structures.hosts import Host
from perovflow.structures.neighbours import pairs_within
from perovflow.structures.occupancies import apportioned
from perovflow.structures.tilts import alternating, is_unrotated
from perovflow.structures.topology import Octahedra, filled

TOY = {"model": "toy"}
MIXED_BARIUM = "Ba 0 0 0 .5; Sr 0 0 0 .5"
ANTISITES = "Fe 0 0 0 .75; Mo 0 0 0 .25", "Mo .5 .5 .5 .75; Fe .5 .5 .5 .25"


def built(tmp_path, text, formula=None, **settings):
    host, cell = Host.read(saved(tmp_path, text)), Cell(**settings)
    compound = parse_formula(formula) if formula else host.composition
    return start_from_formula(compound, cell.units(compound, host.period), cell, host)


def layers(atoms):
    """What the two kinds of A layer hold, the one with Pr first. X is an oxygen vacancy."""
    network = Octahedra.find(atoms)
    sites = filled(atoms, network.centres)
    sites.symbols[len(atoms) :] = "X"
    steps = network.opposite()[1][0]
    axis = steps[np.abs(steps[:, 2]).argmax()]  # the file's c stays along z
    first = sites.positions[list(sites.symbols).index("Pr")]
    heights = (sites.positions - first)[:, 2] / abs(axis[2])
    others = ~np.isin(sites.symbols, ["O", "Co"])
    planes = np.rint(2 * heights) % 4
    return [sites[others & (planes == k)].get_chemical_formula() for k in (0, 2)]


def rock_salt(atoms):
    """What the two interleaved sets of octahedra hold."""
    signs = alternating(network := Octahedra.find(atoms), [0, 1, 2])
    return sorted(atoms[network.centres[signs == s]].get_chemical_formula() for s in (1, -1))


@pytest.mark.parametrize(
    ("text", "formula", "expected"),
    [
        (layered(apex=0.5), None, ["Pr2X", "Ba2"]),
        (layered(MIXED_BARIUM), None, ["Pr2", "BaSr"]),
        (layered(), None, ["Pr2", "Ba2"]),
        (layered(apex=0), None, ["Pr2X2", "Ba2"]),
        (layered(apex=0.5), "Pr0.375Ba0.375Ca0.25CoO2.75", ["CaPr3X2", "Ba3Ca"]),
        (layered(apex=0.5), "Pr0.5Ba0.25Sr0.25CoO2.75", ["Pr2X", "BaSr"]),
        (layered(apex=0.5), "Pr0.5Ba0.5CoO2.625", ["Pr4X3", "Ba4"]),
        (layered(apex=0.5), "Pr0.5Ba0.5CoO2.875", ["Pr4X", "Ba4"]),
        (layered(apex=0.5), "Pr0.5Ba0.5CoO3", ["Pr2", "Ba2"]),
    ],
    ids=range(9),
)
def test_layers_and_their_vacancies_are_kept(tmp_path, text, formula, expected):
    atoms = built(tmp_path, text, formula)
    assert layers(atoms) == expected and not is_unrotated(Octahedra.find(atoms))


@pytest.mark.parametrize(
    ("text", "formula", "settings", "expected"),
    [
        (double(), None, {}, ["Fe2", "Mo2"]),
        (double(), None, {"atoms": 10}, ["Fe", "Mo"]),
        (double(), None, {"tilt": "a+a+c-"}, ["Fe4", "Mo4"]),
        (double(), "SrFe0.375Mo0.375Ni0.25O3", {}, ["Fe3Ni", "Mo3Ni"]),
        (double(), "SrFe0.375Mo0.375Ni0.25O3", {"ordering": "sqs"}, ["Fe3Ni", "Mo3Ni"]),
        (double(), "SrFe0.75Mo0.25O3", {}, ["Fe2", "FeMo"]),
        (double(*ANTISITES), None, {}, ["Fe3Mo", "FeMo3"]),
        (double(), None, {"ordering": "layered"}, ["FeMo", "FeMo"]),
    ],
    ids=range(8),
)
def test_rock_salt_is_kept_unless_another_ordering_is_named(
    tmp_path, text, formula, settings, expected
):
    if settings.get("ordering") == "sqs":
        pytest.importorskip("icet")
    assert rock_salt(built(tmp_path, text, formula, **settings)) == expected


def test_a_cell_that_cannot_hold_each_sites_occupancy_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot give each site of the file its own occupancy"):
        built(tmp_path, double(*ANTISITES), atoms=20)
    with pytest.raises(InputError, match="needs a multiple of 10"):
        built(tmp_path, double(), "SrFeO3", atoms=15)
    rare = (site.replace(".75", ".97").replace(".25", ".03") for site in ANTISITES)
    with pytest.raises(InputError, match="only in a cell of 1000 atoms"):
        built(tmp_path, double(*rare))


@given(st.data(), st.lists(st.integers(1, 6), min_size=2, max_size=4))
def test_any_composition_is_dealt_out_exactly_and_the_hosts_own_is_unchanged(data, sizes):
    def symbols(kinds, count):
        return data.draw(st.lists(st.sampled_from(kinds.split()), min_size=count, max_size=count))

    kinds = data.draw(st.sampled_from(["La Sr Ba", "O X"]))
    sites = [sorted(symbols(kinds, n)) for n in sizes]
    own = [{e: Fraction(n, len(site)) for e, n in Counter(site).items()} for site in sites]
    assert apportioned(sizes, own, [e for site in sites for e in site]) == sites
    dealt = apportioned(sizes, own, wanted := symbols(f"{kinds} Ca", sum(sizes)))
    assert list(map(len, dealt)) == sizes
    assert Counter(e for site in dealt for e in site) == Counter(wanted)


def test_a_hosts_name_changes_only_with_an_order(tmp_path, data):
    def name(text):
        return Host.read(saved(tmp_path, text)).name

    # As they were before hosts kept their order, since stored ids rest on them.
    assert Host.read(data / "cif" / "LaMnO3_Pnma.cif").name == "zp6madrclvlm"
    assert Host.read(data / "cif" / "PZT-PbZr05Ti05O3.cif").name == "6rbtw2f5rbtr"
    disordered = (f"Fe {place} .5; Mo {place} .5" for place in ("0 0 0", ".5 .5 .5"))
    plain = name(double(*disordered))
    assert plain == Host.read(saved(tmp_path, double())).without_order().name
    assert len({plain, name(double()), name(double(*ANTISITES))}) == 3


def test_inputs_and_relax_keep_the_layers(tmp_path):
    file = saved(tmp_path, layered(apex=0.5))
    assert layers(read(perovflow.inputs(file, tmp_path / "in") / "POSCAR")) == ["Pr2X", "Ba2"]
    assert layers(perovflow.relax(file, TOY).structure[0]) == ["Pr2X", "Ba2"]


def test_orderings_permute_only_within_partly_occupied_sites(tmp_path):
    file = saved(tmp_path, layered(MIXED_BARIUM))
    table = perovflow.orderings(str(file), (2, 2, 1))
    assert sorted(table.degeneracy) == [2, 4]  # a chequerboard, and stripes
    assert [layers(atoms) for atoms in table.structure] == [["Pr4", "Ba2Sr2"]] * 2
    file = saved(tmp_path, double())
    assert perovflow.orderings(str(file), (1, 1, 1)).degeneracy.sum() == 70
    doped = perovflow.orderings("La0.5Sr0.5Fe0.5Mo0.5O3", (1, 1, 1), host=file)
    assert doped.degeneracy.sum() == 70 and "A layered" in set(doped.name)
    assert [rock_salt(atoms) for atoms in doped.structure] == [["Fe4", "Mo4"]] * len(doped)


def test_the_ground_state_of_a_fully_ordered_file_is_sought_among_all_orderings(tmp_path):
    file = saved(tmp_path, double())
    assert perovflow.ground_state(file, TOY, top=1, atoms=20).orderings[0] == 3


def test_a_campaign_keeps_its_hosts_order(tmp_path):
    sites = {"B": {"dopants": "Ni", "fractions": [0, 0.25]}}
    campaign = toy_campaign(host=str(saved(tmp_path, double())), sites=sites)
    table = perovflow.run(campaign, tmp_path / "run")
    cells = [perovflow.show(tmp_path / "run", k).calculation.geometry.atoms() for k in table.id]
    assert sorted(map(rock_salt, cells)) == [["Fe2", "Mo2"], ["Fe3Ni", "Mo3Ni"]]


def test_a_dopant_in_a_magnetic_host_takes_its_sites_direction(tmp_path):
    atoms = built(tmp_path, magnetic(), "LaFe0.5Co0.5O3")
    moments, centres = atoms.get_initial_magnetic_moments(), Octahedra.find(atoms).centres
    assert {(atoms.symbols[k], abs(moments[k])) for k in centres} == {("Fe", 4.2), ("Co", 3)}
    i, j, _ = pairs_within(atoms[centres], 4.3)
    assert (moments[centres][i] * moments[centres][j] < 0).all()


@pytest.mark.parametrize(
    ("text", "atoms", "count", "expected"),
    [
        (layered(MIXED_BARIUM), None, 1, ["Pr2", "BaSr"]),
        (layered(MIXED_BARIUM, apex=0.5), 40, None, ["Pr4X2", "Ba2Sr2"]),
    ],
    ids=["A site", "vacancies too"],
)
def test_a_search_permutes_only_within_partly_occupied_sites(
    tmp_path, text, atoms, count, expected
):
    file = saved(tmp_path, text)
    table = perovflow.ground_state(file, TOY, top=2, orderings=3, atoms=atoms)
    assert table.orderings[0] == (count or table.orderings[0]) < 20
    assert [layers(cell) for cell in table.structure] == [expected] * len(table)


def test_a_search_in_a_magnetic_host_keeps_its_moments(tmp_path):
    host, cell = Host.read(saved(tmp_path, magnetic())), Cell(ordering="search")
    searcher = Searcher(
        PEROVSKITES.built(parse_formula("La0.5Sr0.5FeO3"), cell, host), Potential(**TOY).calculator
    )
    searcher.run()
    for trial in searcher.trials:
        moments = trial.atoms.get_initial_magnetic_moments()[trial.b_sites]
        signs = alternating(Octahedra.around(trial.atoms, np.array(trial.b_sites)), [0, 1, 2])
        assert abs(moments @ signs) == pytest.approx(4 * 4.2)
