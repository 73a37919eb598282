"""The Materials Project's clients, against a mock."""

import pandas as pd
import pytest
from helpers import toy_campaign
from mock_materials_project import KEY, materials_project

import perovflow
from perovflow import PerovflowError
from perovflow.thermo import online

PHASES = {
    "Ba": 0,
    "Ti": 0,
    "O2": 0,
    "Sr": 0,
    "BaO": -2.8,
    "SrO": -3.0,
    "TiO2": -3.5,
    "TiO": -2.9,
    "Ba2TiO4": -3.4,
    "BaTi2O5": -3.5,
}
TABLE = pd.DataFrame({"formula": ["BaTiO3"], "e_form": [-3.4]})


@pytest.fixture(params=["api", "optimade"])
def server(request, monkeypatch, tmp_path):
    with materials_project(PHASES) as mock:
        for name in ("MP_API_ENDPOINT", "PEROVFLOW_OPTIMADE"):
            monkeypatch.setenv(name, mock.root)
        monkeypatch.setenv("MP_API_KEY", KEY * (request.param == "api"))
        monkeypatch.setenv("PEROVFLOW_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(online, "RETRIES", online.RETRIES.new(backoff_factor=0))
        yield mock


def height():
    return perovflow.hull(TABLE, "materials_project").e_above_hull[0]


def expected():
    references = pd.DataFrame(PHASES.items(), columns=["formula", "e_form"])
    return pytest.approx(perovflow.hull(TABLE, references).e_above_hull[0])


def test_every_page_is_read_once_on_the_right_scale(server, monkeypatch, tmp_path):
    monkeypatch.setattr(online, "SYSTEMS_AT_ONCE", 5)
    assert height() == expected()
    asked = len(server.requests)
    assert asked > 2 and height() == expected() and len(server.requests) == asked
    assert all((path == "/v1/structures") == (key is None) for path, _, key in server.requests)
    assert not any(KEY in file.read_text() for file in tmp_path.rglob("*.json"))


def test_a_busy_server_is_asked_again(server):
    server.faults += [429, None, 503, 502]
    assert height() == expected()


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ([500] * 6, "no usable reply"),
        ([403], "refuses the request"),
        ([{"data": [], "meta": {"total_doc": 0}}], "no entry even for Ba, O, Ti"),
        ([None, {"errors": "busy"}], "no usable reply"),
        ([["not", "a", "page"]], "no usable reply"),
    ],
)
def test_a_bad_reply_is_an_error_and_is_not_cached(server, faults, cause):
    server.faults += faults
    with pytest.raises(PerovflowError, match=cause):
        height()
    assert height() == expected()


def test_a_refusal_has_the_servers_words_and_blames_the_key_only_if_there_is_one(server):
    server.faults.append(403)
    with pytest.raises(PerovflowError, match="Blocked") as refusal:
        height()
    assert ("MP_API_KEY" in str(refusal.value)) == bool(server.requests[0][2])
    assert KEY not in str(refusal.value)


def test_a_campaign_asks_once_and_never_stores_the_key(server, tmp_path):
    campaign = toy_campaign(
        host="BaTiO3",
        sites={"A": "Sr"},
        competing_phases="Materials Project",
        objective="e_above_hull",
    )
    table = perovflow.run(campaign, tmp_path / "c")
    assert len(table) == 5 and table.references.str.startswith("Materials Project").all()
    server.faults += [500] * 9
    assert perovflow.run(campaign, tmp_path / "c").equals(table)
    assert KEY.encode() not in (tmp_path / "c" / "store.sqlite").read_bytes()


def test_the_references_are_named_by_the_date_of_their_data(server):
    assert "data of 2023-02-11" in perovflow.hull(TABLE, "materials_project").references[0]
