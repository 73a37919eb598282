"""A number is for the composition that its row names, and for nothing that merely resembles it."""

from fractions import Fraction

import pandas as pd
import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st

import perovflow
from perovflow import InputError
from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula

TOY = {"model": "toy"}
BZY, BZY_COMPUTED = "BaZr0.75Y0.25O3-δ", "BaY0.25Zr0.75O2.875"


def test_relax_then_hull_gives_the_height_of_the_cell_that_was_computed(tmp_path):
    file = tmp_path / "r.csv"
    assert command("relax", BZY, "-o", file).returncode == 0
    relaxed = pd.read_csv(file)
    assert (relaxed.formula[0], relaxed.formula_given[0]) == (BZY_COMPUTED, BZY)
    height = perovflow.hull(file).e_above_hull[0]
    assert 0.015 < height < 0.05
    # A table that still has the δ means the same.
    again = perovflow.hull(relaxed.assign(formula=BZY).drop(columns="formula_given"))
    assert again.e_above_hull[0] == pytest.approx(height)
    assert (again.formula[0], again.formula_given[0]) == (BZY_COMPUTED, BZY)


def test_every_command_gives_the_true_formula_beside_the_users():
    spelt, true = [BZY, "La0.67Sr0.33MnO3", "Sr2FeMoO6"], [BZY_COMPUTED, "La2SrMn3O9", "Sr2FeMoO6"]
    known = [f"{a}{b}O3" for a in ("Ca", "Sr", "Ba") for b in ("Ti", "Zr")]
    model = perovflow.train(pd.DataFrame({"formula": known, "y": range(6)}), "y", starter=False)
    table = pd.DataFrame({"formula": spelt, "y": [1, 2, 3]})
    for result in (
        perovflow.relax(spelt, TOY),
        perovflow.vacancy(spelt, TOY, atoms=20, sites=1, size_check=False, workers=1),
        perovflow.screen(table),
        perovflow.predict(model, table),
        perovflow.replay(table, "y", 3, 3, starter=False).sort_values("y"),
    ):
        assert (list(result.formula), list(result.formula_given)) == (true, spelt)
    lowest = perovflow.ground_state(BZY, TOY, top=1, orderings=3)
    assert (lowest.formula[0], lowest.formula_given[0]) == (BZY_COMPUTED, BZY)


def test_an_unknown_deficiency_of_another_oxide_is_not_taken_for_zero():
    with pytest.raises(InputError, match="only a perovskite"):
        perovflow.hull(pd.DataFrame({"formula": ["Ce0.9Gd0.1O2-δ"], "e_form": [-3.9]}))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("Li2Mn3NiO8", "a spinel"),
        ("MgZnAl3FeO8", "a spinel"),
        ("SrLa3(NiO4)2", "Ruddlesden-Popper"),
        ("Sr3LaFe2O8", "Ruddlesden-Popper"),
        ("LaSr5Fe4O14", "Ruddlesden-Popper"),
        ("Y3Fe4AlO12", "a garnet"),
        ("Y2BaCuO5", "another type"),
        ("Li2TiSiO5", "another type"),
        ("PrBaCo2O5+δ", "Write the amount"),
        ("GdBaCo2O5.5±δ", "Write the amount"),
    ],
)
def test_other_structure_types_are_not_built_as_perovskites(formula, cause):
    with pytest.raises(InputError, match=cause):
        perovflow.relax(formula, TOY)


@pytest.mark.parametrize(
    ("formula", "read"),
    [
        ("Ca2LaFe3O8", "Ca2LaFe3O8"),
        ("Ba2In2O5", "BaInO2.5"),
        ("Ba4Ca2Nb2O11", "BaCa0.5Nb0.5O2.75"),
        ("Ba3CaNb2O9", "Ba3CaNb2O9"),
        ("BaZr0.8Ca0.2O2.8", "BaCa0.2Zr0.8O2.8"),
        ("PrBaCo2O5.5", "Ba0.5Pr0.5CoO2.75"),
        ("(Sr3)(CaZr2)O8", "(Sr3)(CaZr2)O8"),
        ("BaZr0.8Y0.2O3\N{HYPHEN}δ", "BaY0.2Zr0.8O2.9"),
        ("BaZr0.8Y0.2O3\N{NON-BREAKING HYPHEN}δ", "BaY0.2Zr0.8O2.9"),
    ],
)
def test_perovskites_that_resemble_them_are_read(formula, read):
    assert parse_formula(formula).formula == read


@st.composite
def perovskites(draw):
    units = draw(st.sampled_from([1, 2, 3, 6, 7]))

    def site(symbols):
        drawn = draw(st.lists(st.sampled_from(symbols), min_size=units, max_size=units))
        return {symbol: Fraction(drawn.count(symbol), units) for symbol in drawn}

    delta = Fraction(draw(st.integers(0, units)), 2 * units)
    return Perovskite.of(site(["La", "Sr", "Ba"]), site(["Ni", "Zr", "Y", "Ca"]), delta)


@given(perovskites())
def test_a_formula_that_is_written_out_is_read_back_as_itself(perovskite):
    assert parse_formula(perovskite.formula).counts == pytest.approx(perovskite.counts)


def test_a_column_of_bracketed_formulas_keeps_its_first_row(tmp_path):
    (file := tmp_path / "t.csv").write_text("formula\n[Ca8][Ti8][O24]\n[Ba4Sr4][Zr8][O24]\n")
    assert len(perovflow.screen(file)) == 2


def test_another_structure_type_is_not_learnt_as_the_perovskite(tmp_path):
    formulas = [f"{a}{b}O3" for a in ("Ca", "Sr", "Ba") for b in ("Ti", "Zr")]
    perovflow.relax(formulas, TOY, directory=tmp_path)
    exported = perovflow.export(tmp_path)
    assert exported.perovskite.all()
    ilmenite = exported[:1].assign(kind="verification", e_form=exported.e_form[0] - 0.5)
    both = pd.concat([exported, ilmenite.assign(perovskite=False, lattice_constant=None)])
    for table in (both, both.drop(columns="perovskite")):
        found = perovflow.predict(perovflow.train(table, "e_form", starter=False), exported[:1])
        assert found["mean"][0] == pytest.approx(exported.e_form[0], abs=0.1)
