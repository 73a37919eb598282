"""train, predict, replay and families, and the tables that they read."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import command
from surrogates import fit_surrogate

import perovflow
from perovflow import InputError
from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.listing import read_compounds
from perovflow.commands.training import training_rows
from perovflow.learning.saving import MODEL_FORMAT
from perovflow.learning.threads import torch_threads
from perovflow.learning.validation import random_folds
from perovflow.papers import formation_network
from perovflow.papers.formation_network import paper_features
from perovflow.tables.reading import read_table


@pytest.fixture(scope="module")
def made_up():
    """A property that no shipped table can guess."""
    space = Candidates(host="LaFeO3", sites={"A": "Sr Ca Ba", "B": "Co Mn Ti"}).space
    numbers = np.random.default_rng(0).permutation(space.size)[:300]
    shares = space.compositions(numbers).shares
    values = shares @ np.random.default_rng(1).normal(size=8) + np.sin(
        5 * shares[:, 1] * shares[:, 5]
    )
    return pd.DataFrame({"formula": [p.formula for p in space.perovskites(numbers)], "gap": values})


@pytest.fixture(scope="module")
def model(made_up):
    return perovflow.train(made_up[:60], "gap")


def test_train_and_predict_from_the_command_line(made_up, model, tmp_path):
    made_up[:60].to_csv(known := tmp_path / "known.csv", index=False)
    made_up[60:].to_csv(new := tmp_path / "new.csv", index=False)
    trained = command("train", known, "--target", "GAP", "-o", file := tmp_path / "gap.model")
    assert all(word in trained.stdout for word in ("random", "element left out", "other")), (
        trained.stderr
    )
    assert "MAE" in command("predict", file, new, "-o", tmp_path / "out.csv").stderr
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["formula", "gap", "mean", "std"]
    assert found.formula.tolist() == made_up.formula[60:].tolist()
    assert (found["mean"] - found.gap).abs().mean() < 0.15 * found.gap.std()
    assert found["mean"].to_numpy() == pytest.approx(
        perovflow.predict(model, new)["mean"], abs=1e-6
    )


def test_the_reported_error_is_that_on_new_rows(made_up, model):
    found = perovflow.predict(model, made_up[60:])
    reported = model.validation.set_index(["split", "group"]).mae
    assert 0.6 < reported["random", "all"] / (found["mean"] - found.gap).abs().mean() < 2.5
    assert reported["element left out", "all"] > 2 * reported["random", "all"]


def test_the_order_of_elements_makes_no_difference(model):
    spellings = ["La0.6Sr0.4Co0.2Fe0.8O3", "Sr0.4La0.6Fe0.8Co0.2O3-δ", "Co2Fe8La6O30Sr4"]
    assert np.ptp(perovflow.predict(model, pd.DataFrame({"formula": spellings}))["mean"]) < 1e-9


def test_sources_help_at_any_offset_and_a_useless_one_is_ignored(made_up):
    def error(*sources):
        found = perovflow.predict(perovflow.train(made_up[:10], "gap", sources), made_up[200:])
        return (found["mean"] - found.gap).abs().mean()

    shifted = made_up[10:200].assign(gap=lambda rows: rows.gap + 7)
    useless = made_up[10:200].assign(gap=np.random.default_rng(0).normal(size=190))
    alone = error()
    assert error(useless, shifted) < alone / 3 and error(useless) < 1.3 * alone


def test_ten_formation_energies_go_far_with_the_starter_table(data):
    table = pd.read_csv(data / "li2018.csv").sample(300, random_state=0)
    found = perovflow.predict(perovflow.train(table[:10], "e_form"), table[10:])
    assert (found["mean"] - found.e_form).abs().median() < table.e_form.std() / 5


def test_features_without_formulas(data):
    features = "N_dopant, cn_4å_mean, q_Ti_min"
    model = perovflow.train(data / "tio2_pt_as_published.csv", "E_formation", features=features)
    assert model.validation.r2[0] > 0.5
    with pytest.raises(InputError, match="no column 'N_dopant'"):
        perovflow.predict(model, data / "li2018.csv")
    whole = perovflow.train(data / "tio2_pt_as_published.csv", "E_formation")
    assert len(whole.features) > 20 and "E_formation" not in whole.features
    assert whole.validation.r2[0] > 0.5


@pytest.mark.parametrize("column", [["SrTiO3"], ["srtio3"], ["TiO2"], ["La", "Fe"]])
def test_compounds_under_another_heading_are_not_passed_over(column):
    headings = ["Stoff"] if len(column) == 1 else ["A1", "B1"]
    table = pd.DataFrame(dict(zip(headings, column, strict=True)) | {"x": range(9), "y": range(9)})
    with pytest.raises(InputError, match=r"no column 'formula'.*--features.*x, y"):
        perovflow.train(table, "y")


def test_a_model_file_holds_no_pickle_and_a_bad_one_is_named(model, made_up, tmp_path):
    model.save(file := tmp_path / "model")
    with np.load(file, allow_pickle=False) as arrays:
        saved = dict(arrays)
    newer = json.loads(saved["json"].tobytes()) | {"format": MODEL_FORMAT + 1}
    np.savez(
        tmp_path / "newer.npz", **saved | {"json": np.frombuffer(json.dumps(newer).encode(), "u1")}
    )
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-2000])
    for name, cause in (
        ("newer.npz", "Upgrade perovflow"),
        ("cut", "damaged"),
        ("gone", "no file"),
    ):
        with pytest.raises(InputError, match=cause):
            perovflow.predict(tmp_path / name, made_up)


def test_a_saved_model_does_not_depend_on_the_shipped_tables(model, made_up, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    before = perovflow.predict(model, made_up)
    for name in ("learning.priors.shipped_phases", "learning.surrogate.shipped_knowledge"):
        monkeypatch.setattr(f"perovflow.{name}", None)
    assert perovflow.predict(tmp_path / "model", made_up).equals(before)


def test_the_papers_features_mirror_an_undoped_site():
    plain, double = paper_features([parse_formula("SrTiO3"), parse_formula("Sr2FeMoO6")])
    assert len(plain) == 34 and plain[:8].tolist() == plain[8:16].tolist() == double[:8].tolist()
    assert plain[:8] == pytest.approx([38, 87.62, 0.95, 5.695, 1.44, 2, 1050, 1655], rel=1e-3)
    assert (double[16], double[24]) == (26, 42) and plain[32:] == pytest.approx(
        [1.002, 0.432], abs=1e-3
    )


def test_the_papers_network_gains_from_transfer(data, tmp_path, monkeypatch):
    monkeypatch.setattr(formation_network, "EPOCHS", 12)
    table = pd.read_csv(data / "mp2019_perovskites.csv")
    doped, source = table.query('family == "AA\'B2O6"')[::2], table.query("fold < 0")
    alone = perovflow.train(doped, "e_form", model="paper")
    helped = perovflow.train(doped, "e_form", source, output=tmp_path / "m", model="paper")
    assert helped.validation.mae[0] < alone.validation.mae[0]
    assert [len(layer) for layer in helped.predictor.layers[::2]] == [512, 256, 128, 64, 32, 1]
    assert perovflow.predict(tmp_path / "m", doped).equals(perovflow.predict(helped, doped))


def test_the_four_families_come_out_of_the_whole_database(data):
    found = perovflow.families(data / "mp2019_all.csv.gz").set_index("formula").sort_index()
    known = pd.read_csv(data / "mp2019_perovskites.csv").set_index("formula").sort_index()
    assert found.family.equals(known.family.astype(found.family.dtype))
    assert found.e_form.to_numpy() == pytest.approx(known.e_form, abs=1e-5)


def test_replay_from_the_command_line(made_up, tmp_path):
    made_up.to_csv(table := tmp_path / "table.csv", index=False)
    command(
        "replay",
        table,
        "--target",
        "max gap",
        "--budget",
        33,
        "--batch",
        5,
        "-o",
        out := tmp_path / "o.csv",
    )
    picks = pd.read_csv(out)
    assert picks.formula.nunique() == 33 and picks.batch.tolist() == [k // 5 + 1 for k in range(33)]
    again = [perovflow.replay(table, "max gap", 33, 5, seed) for seed in range(6)]
    assert again[0].formula.tolist() == picks.formula.tolist()
    found = [made_up.nlargest(5, "gap").formula.isin(each.formula).sum() for each in again]
    assert np.mean(found) > 2.5  # random picks would find 0.55


def test_replay_sees_no_value_before_it_picks_the_row(made_up):
    picks = perovflow.replay(made_up, "gap", 20, 5, seed=3)
    unseen = ~made_up.formula.isin(picks.formula[:15])
    altered = made_up.assign(gap=made_up.gap.mask(unseen, -99.0))
    assert perovflow.replay(altered, "gap", 20, 5, seed=3).formula.equals(picks.formula)
    assert not perovflow.replay(made_up, "gap", 5, 5, seed=4).formula.equals(picks.formula[:5])


def test_the_potential_tries_a_shortlist_and_only_those_are_picked(made_up, monkeypatch):
    asked, truth = [], dict(zip(made_up.formula, -2.5 + 0.1 * made_up.gap, strict=True))

    def relax(compounds, directory):
        asked.extend(compound.formula for compound in compounds)
        return pd.DataFrame({"e_form": [truth[compound.formula] for compound in compounds]})

    monkeypatch.setattr("perovflow.commands.relax.relax", relax)
    table = made_up.assign(e_form=lambda rows: rows.formula.map(truth) + 0.8)
    picks = perovflow.replay(table, "e_form", 8, 2, potential=True)
    assert len(asked) == len(set(asked)) == 40 and set(picks.formula) <= set(asked)
    assert len(set(table.nsmallest(3, "e_form").formula) & set(picks.formula)) >= 2


CLEAN = "formula,e_form\nSrTiO3,-3.5\nLa0.5Sr0.5FeO3,-2.25\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        (
            "sep=;\n" + CLEAN.replace(",", ";").replace("-3.5", "-3,5").replace("-2.25", "-2,25")
        ).encode(),
        ("Énergies, für alle\n\n" + CLEAN.replace("\n", ",,\n,,\n")).encode("cp1252"),
        CLEAN.replace("formula,e_form", " Formula , Formation energy (eV/atom)").encode(),
        (CLEAN + CLEAN.splitlines()[0]).replace("-", "\N{MINUS SIGN}").encode(),
    ],
)
def test_a_table_as_people_save_it_is_the_clean_table(tmp_path, content):
    (file := tmp_path / "table.csv").write_bytes(content)
    table = read_table(file, ["formula", "e_form"])
    assert table.text("formula") == ["SrTiO3", "La0.5Sr0.5FeO3"]
    assert table.numbers("e_form").tolist() == [-3.5, -2.25]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl", "t.csv.gz"])
def test_other_formats_and_sodium_nitride(tmp_path, name):
    frame, file = (
        pd.DataFrame({"formula": ["NaN", "NO"], "e_form": [0.123456789012, None]}),
        tmp_path / name,
    )
    write = {"t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet, "t.csv.gz": frame.to_csv}
    write[name](file) if name in write else frame.to_json(
        file, orient="records", lines=True, double_precision=15
    )
    table = read_table(file)
    assert table.text("formula") == ["NaN", "NO"]
    assert table.numbers("e_form") == pytest.approx(
        [0.123456789012, np.nan], nan_ok=True, abs=1e-14
    )


def test_site_columns_overrule_the_order_and_the_published_workbook_reads_alike(data):
    clean, published = (
        read_compounds(data / name) for name in ("li2018.csv", "li2018_as_published.xlsx")
    )
    assert clean.perovskites == published.perovskites and len(set(clean.perovskites)) == 1847
    found = dict(zip(clean.table.text("formula"), clean.perovskites, strict=True))
    assert found["La6Zr2Zn2Co6O24"].formula == "La0.75Zn0.25Co0.75Zr0.25O3"
    assert published.table.heading("e_hull") == "energy_above_hull (meV/atom)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "\nSrTi03,-1\n", "line 5: 'SrTi03' is not a perovskite"),
        (CLEAN + "BaTiO3,low\n", "line 4: 'low' under e_form is not a number"),
        (CLEAN + "BaTiO3,-3,4\n", "line 4: it has more cells"),
        (CLEAN + "BaTiO3,inf\n", "line 4"),
        (CLEAN.replace("e_form", "e_from"), "no column 'e_form'. Did you mean 'e_from'"),
        (CLEAN, "2 distinct rows"),
        (CLEAN + "formula,e_form,note\nBaTiO3,-3,x\n", "line 4: it has more cells"),
        (CLEAN + 'BaTiO3,"-3\nCaTiO3,-3\nKTaO3,-3\n', "line 4: a quotation mark swallows"),
        ('formula,e_form\nSrTiO3,"1,200"\nBaTiO3,950\n', "decimals or thousands"),
        ("", "is empty"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, text, cause):
    (file := tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        perovflow.train(file, "e_form", output=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_rare_large_values_among_zeros_are_no_outliers(data):
    table = (
        pd.read_csv(data / "emery2017.csv").dropna(subset="band_gap").sample(150, random_state=1)
    )
    found = perovflow.predict(perovflow.train(table, "band_gap"), table).query("band_gap > 0.5")
    assert (table.band_gap == 0).mean() > 0.7 and (found["mean"] > 0).mean() > 0.9


def test_a_source_that_holds_the_table_does_not_flatter_it(made_up):
    honest, tempted = (perovflow.train(made_up[:15], "gap", made_up[k:40]) for k in (15, 0))
    assert tempted.validation.mae[0] == pytest.approx(honest.validation.mae[0])


def test_no_input_is_overwritten_and_no_column_lost(made_up, model, tmp_path):
    made_up[:20].assign(batch="mine", mean="pending").to_csv(
        file := tmp_path / "t.txt", index=False
    )
    before = file.read_bytes()
    for work in (
        lambda: perovflow.screen(file, file),
        lambda: perovflow.train(made_up, "gap", f"{file}:gap", output=file),
        lambda: perovflow.replay(file, "gap", output=file),
    ):
        with pytest.raises(InputError, match="is an input"):
            work()
    assert file.read_bytes() == before and set(perovflow.predict(model, file).mean_given) == {
        "pending"
    }
    assert set(perovflow.replay(file, "gap", 4).batch_given) == {"mine"}


def test_a_workbook_with_two_such_tables_is_not_half_read(made_up, tmp_path):
    with pd.ExcelWriter(file := tmp_path / "two.xlsx") as book:
        for name in ("2023", "2024"):
            made_up[:9].to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="sheets 2023, 2024"):
        perovflow.train(file, "gap")


def test_the_reported_error_is_that_of_models_that_never_saw_the_rows(monkeypatch):
    monkeypatch.setattr("perovflow.commands.training.ENOUGH_TESTED", 20)
    space = Candidates(host="LaFeO3", sites={"A": "Sr Ca Ba", "B": "Co Mn Ti"}).space
    random = np.random.default_rng(0)
    formulas = [p.formula for p in space.perovskites(random.choice(space.size, 60, False))]
    table = pd.DataFrame({"formula": formulas, "e_hull": random.standard_t(2, 60).clip(0) / 20})
    with torch_threads(2):
        reported = perovflow.train(table, "e_hull").validation.iloc[0]
    rows, misses = training_rows(table, "e_hull"), []
    for fold in random_folds(rows, 5, 0)[:2]:
        others = fit_surrogate(rows[np.setdiff1d(range(60), fold)])
        misses += [others.predict(rows[fold])[0] - rows.target[fold]]
    assert reported.rows == 24 and reported.mae == pytest.approx(np.abs(misses).mean(), rel=1e-3)


def test_the_numbers_of_the_rows_are_no_feature(tmp_path):
    x = np.random.default_rng(0).normal(size=12)
    pd.DataFrame({"x": x, "y": np.sort(x)}).to_csv(tmp_path / "sorted.csv")
    assert perovflow.train(tmp_path / "sorted.csv", "y").features == ["x"]
