"""Properties and surrogates from outside the package, and `compute`."""

import numpy as np
import pandas as pd
import pytest
from helpers import command, finished_steps, toy_campaign, write_yaml
from outside import Forest

import perovflow
from perovflow import InputError, NoResult, Property

TOY = {"model": "toy"}


def test_a_campaign_optimises_exports_and_plots_an_installed_property(tmp_path):
    sites = {
        "A": {"dopants": "Ba Ca", "fractions": [0, 0.5, 1]},
        "B": {"dopants": "Zr", "fractions": [0, 1]},
    }
    campaign = {"host": "SrTiO3", "sites": sites, "objective": "max bulk_modulus", "budget": 6}
    campaign |= {"picks": {"model": "forest"}, "verify": 0, "executor": {"workers": 1}}
    done = command("run", write_yaml(tmp_path / "campaign.yaml", campaign))
    assert "bulk_modulus in GPa" in done.stdout, done.stderr
    steps, ranking = finished_steps(tmp_path), perovflow.run(campaign, tmp_path)
    assert finished_steps(tmp_path) == steps and len(steps) == 3 * 6
    assert ranking.bulk_modulus.is_monotonic_decreasing
    assert ranking.bulk_modulus.between(100, 200).all()
    table = perovflow.export(tmp_path).query("kind == 'candidate'")
    assert table.bulk_modulus.notna().all() and table.bulk_modulus_predicted.notna().any()
    page = perovflow.report(tmp_path, figures=tmp_path / "figures", format="svg").read_text("utf-8")
    plotted = [file for file in tmp_path.glob("figures/*") if "Bulk modulus" in file.read_text()]
    assert "Bulk modulus" in page and len(plotted) >= 2


def test_compute_gives_each_input_its_row_and_known_values(tmp_path):
    asked = "--property", "E_form, bulk_modulus,lattice_constant,e_above_hull"
    outputs = "-o", tmp_path / "t.csv", "--figure", tmp_path / "t.png"
    formulas = ["KTaO3", "BaZrO3", "KTaO3"]
    done = command("compute", *formulas, *asked, *outputs, "--workers", 1)
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.formula.tolist() == formulas, done.stderr
    # PBE gives 4.03 and 4.24 Å, and about 180 and 150 GPa. The potential is somewhat soft.
    assert table.lattice_constant[:2].tolist() == pytest.approx([4.03, 4.24], abs=0.03)
    assert table.bulk_modulus[:2].tolist() == pytest.approx([180, 150], rel=0.15)
    assert table.e_above_hull.abs().max() < 0.005 and (tmp_path / "t.png").stat().st_size


def test_compute_agrees_with_the_commands_that_give_one_property():
    formulas = ["LaFeO3", "La0.5Sr0.5CoO3"]
    table = perovflow.compute(formulas, "e_form,e_vac,e_above_hull", TOY, "600 to 1000 step 400")
    assert table.temperature.tolist() == [600, 1000] * 2
    assert table.attrs["units"] == {
        "e_form": "eV/atom",
        "e_vac": "eV/vacancy",
        "e_above_hull": "eV/cation",
    }
    relaxed, hot = perovflow.relax(formulas, TOY), table[table.temperature == 1000]
    assert hot.e_form.tolist() == pytest.approx(relaxed.e_form.tolist())
    assert hot.e_vac.tolist() == pytest.approx(perovflow.vacancy(formulas, TOY).e_vac.tolist())


def test_a_recipe_without_a_result_gives_its_cause_and_no_number():
    def recipe(compound, study):
        yield []
        if "Co" in compound.formula:
            raise NoResult("cobalt is too hard")
        return np.nan if "Mn" in compound.formula else 1.0

    perovflow.register_property(Property("moody", "", "Moodiness", recipe))
    table = perovflow.compute(["LaFeO3", "LaCoO3", "LaMnO3"], "moody", TOY, workers=1)
    assert table.moody.isna().tolist() == [False, True, True]
    assert table.cause[1] == "no moodiness: cobalt is too hard" and "not finite" in table.cause[2]


def test_a_changed_recipe_is_derived_again(tmp_path):
    def register(value):
        def recipe(compound, study):
            yield []
            return value

        perovflow.register_property(Property("score", "", "Score", recipe, version=str(value)))

    for value in (1, 2):
        register(value)
        table = perovflow.run(toy_campaign(objective="min score", budget=2), tmp_path, workers=1)
        assert table.score.tolist() == [value, value] and len(finished_steps(tmp_path)) == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("e_fom", "Did you mean 'e_form'"), ("moment", "A potential knows no"), ("e_dopant", "sites")],
)
def test_a_property_that_cannot_be_had_is_refused_before_any_work(name, cause):
    with pytest.raises(InputError, match=cause):
        perovflow.compute("LaFeO3", name)


@pytest.mark.parametrize("name", ["e_form", "state", "Bulk Modulus"])
def test_a_property_cannot_take_a_columns_name(name):
    with pytest.raises(InputError, match=r"built-in|cannot name"):
        perovflow.register_property(Property(name, "", "Anything"))


def test_train_and_replay_take_the_same_outside_surrogate(tmp_path):
    perovflow.register_surrogate("trees", Forest)
    table = perovflow.relax(perovflow.screen(toy_campaign()).formula[:80], TOY)[
        ["formula", "e_form"]
    ]
    model = perovflow.train(table[:60], "e_form", output=tmp_path / "m", model="trees")
    found = perovflow.predict(tmp_path / "m", table[60:])
    assert found.equals(perovflow.predict(model, table[60:]))
    assert (found["mean"] - found.e_form).abs().mean() < table.e_form.std()
    picks = perovflow.replay(table, "e_form", budget=30, model="trees")
    assert picks.e_form.min() <= table.e_form.quantile(0.05)
    with pytest.raises(InputError, match="for `train` only"):
        perovflow.check(toy_campaign(picks={"model": "paper"}))


def test_every_public_name_can_be_imported():
    assert all(getattr(perovflow, name).__name__ == name for name in dir(perovflow))
