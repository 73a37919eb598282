from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command, toy_campaign, write_yaml
from hypothesis import given
from hypothesis import strategies as st

import perovflow
from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.stoichiometries import FAMILIES, family


def formulas(**settings):
    campaign = load_campaign(settings)
    return {
        p.formula for p in campaign.space.perovskites(np.flatnonzero(campaign.screened().passed))
    }


def test_the_papers_lists_give_its_counts():
    settings = load_campaign(ROOT / "workflows" / "paper_screen.yaml").model_dump(mode="json")
    sizes = [load_campaign(settings | {"families": name}).space.size for name in FAMILIES]
    assert sizes == [832, 12_896, 10_400, 161_200]


@given(
    st.sets(st.sampled_from(list(FAMILIES))),
    st.sampled_from([None, 2, 3]),
    st.sampled_from([{}, {"oxygen_deficiency": [0, "1/4"]}, {"compensation": "vacancies"}]),
)
def test_numbers_compositions_and_arrays_agree(families, most, oxygen):
    host = {} if families else {"host": "LaFeO3", "max_dopants": most}
    sites = {"A": "Sr Ca K", "B": {"dopants": "Co Ti", "fractions": [0, 0.5]}}
    space = load_campaign({"families": list(families), "sites": sites} | host | oxygen).space
    listed = space.perovskites(numbers := np.arange(space.size))
    assert [space.number(p) for p in listed] == numbers.tolist()
    assert all(Perovskite.stored(p.sites) == p == parse_formula(p.formula) for p in listed)
    both = Compositions.stack([Compositions.of(listed), space.compositions(numbers)])
    for part in (both.shares, both.delta):
        assert part[: space.size] == pytest.approx(part[space.size :])
    assert not families or {family(Perovskite(p.a, p.b)) for p in listed} == families
    assert families or max(len(p.elements - {"La", "Fe", "O"}) for p in listed) == (most or 4)
    related = space.perovskites(space.relatives(0, 50, np.random.default_rng(0)))
    assert related and all(p.a == listed[0].a or p.b == listed[0].b for p in related)


@pytest.mark.parametrize(
    "given_as",
    [
        {"from": 0, "to": 0.5, "step": "1/6"},
        "0 to 0.5 step 0.167",
        "0..1/2 by 1/6",
        [0, 0.167, 0.33, 0.5],
    ],
)
def test_ranges_and_thirds(given_as):
    campaign = load_campaign({"host": "LaFeO3", "sites": {"A": {"fractions": given_as}}})
    assert campaign.sites.A.fractions == tuple(Fraction(k, 6) for k in range(4))


@pytest.mark.parametrize(
    ("compensation", "expected"),
    [
        ("holes", {"La0.5Sr0.5FeO3"}),
        ("vacancies", {"La0.5Sr0.5FeO2.75", "La0.5Sr0.5GaO2.75"}),
        ("both", {"La0.5Sr0.5FeO3", "La0.5Sr0.5GaO2.75"}),
    ],
)
def test_compensation(compensation, expected):
    assert formulas(formulas="LaSrFe2O6; LaSrGa2O6", compensation=compensation) == expected


def test_exclusions():
    sites = {
        "A": {"dopants": "Sr Ba", "fractions": [0, 1]},
        "B": {"dopants": "Co Mn", "fractions": [0, 1]},
    }
    left = formulas(host="LaFeO3", sites=sites, exclude=["ba", "Sr + Co", "FeLaO3"])
    assert left == {"LaCoO3", "LaMnO3", "SrFeO3", "SrMnO3"}


def test_a_campaign_over_a_users_table_with_vacancies(tmp_path):
    (tmp_path / "mine.csv").write_text("Formula\nSr2Fe2O5\nSrTiO3\nO3SrTi\n")
    file = write_yaml(tmp_path / "c.yaml", toy_campaign(host=None, sites=None, formulas="mine.csv"))
    assert perovflow.run(file).set_index("formula").atoms.to_dict() == {
        "SrFeO2.5": 18,
        "SrTiO3": 20,
    }


def test_screen_says_why_each_fell(tmp_path):
    rows = ["SrTiO3", "La0.6Sr0.4Co0.2Fe0.8O3-δ", "CaSrHfScO6", "LaTaO3", "MgTiO3", "=NaCl"]
    pd.DataFrame({"formula": rows}).to_csv(tmp_path / "in.csv")
    done = command("screen", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert " ".join(table) == "formula charge_neutral t mu tau passed reason formula_given"
    assert table.passed.tolist() == [True, True, False, False, False, False]
    assert table.reason[:4].tolist() == [
        "",
        "",
        "too little positive charge",
        "too much positive charge",
    ]
    assert "tau over 4.18" in table.reason[4] and table.formula[5] == "'=NaCl"
    assert "3 survive, 2 fall" in " ".join(done.stderr.split())


def test_screen_of_a_campaign_is_what_the_campaign_sees(monkeypatch, tmp_path):
    monkeypatch.setattr("perovflow.chemistry.space.CHUNK", 100)
    campaign = toy_campaign(sites={"A": "Sr K Y", "B": "Al Nb"})
    perovflow.screen(campaign, tmp_path / "all.csv")
    table, plan = pd.read_csv(tmp_path / "all.csv"), perovflow.check(campaign)
    assert (
        table.passed.tolist() == plan.space.screened.passed.tolist()
        and 0 < plan.candidates < len(table)
    )
    assert perovflow.screen(table[["formula"]]).t.tolist() == table.t.tolist()


def test_tau_classes_known_oxides_as_well_as_its_authors_did(data):
    known = pd.read_csv(data / "bartel2019.csv").query("X == 'O'").reset_index()
    ours = np.where(perovflow.screen(known[["ABX3"]]).tau < 4.18, 1, -1)
    assert (ours == known.exp_label).sum() >= (known.tau_pred == known.exp_label).sum()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sites": {"A": "Sr"}}, "host: this key is required"),
        ({"host": "SrTiO3", "families": "ABO3"}, "need no host"),
        ({"families": "A3BO6", "sites": {"A": "Sr", "B": "Ti"}}, "unknown family"),
        ({"host": "SrTiO3", "oxygen_deficiency": 0.75}, "at most 0.5"),
        ({"host": "SrTiO3", "sites": {"B": "N"}}, "N cannot be a cation"),
        ({"host": "SrTiO3", "sites": {"A": {"fractions": "0 to 0.5 step 0.2"}}}, "do not lead"),
        ({"host": "SrTiO3", "exclude": "Ti"}, "1 fail 'exclude'"),
    ],
)
def test_a_bad_space_names_its_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        perovflow.check(settings)


def test_a_host_with_an_unknown_deficiency_gives_each_composition_its_own():
    campaign = {"host": "BaZrO3-δ", "sites": {"B": {"dopants": "Y Ce"}}}
    found = perovflow.screen(campaign).set_index("formula").charge_neutral
    assert found.all() and {"BaZrO3", "BaY0.25Zr0.75O2.875", "BaY0.5Zr0.5O2.75"} <= set(found.index)
    assert not perovflow.screen(campaign | {"compensation": "holes"}).charge_neutral.all()
    typed = pd.DataFrame({"formula": ["BaZr0.8Y0.2O3-δ", "bazr0.8 y0.2 o₃-δ", "BaZr0.8Y0.2O3"]})
    assert perovflow.screen(typed).passed.tolist() == [True, True, False]
