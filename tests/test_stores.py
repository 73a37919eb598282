"""What every store must do."""

import math
import random
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jobflow import Flow, job, run_locally
from mongomock_ng import MongoClient

from perovflow.errors import StoreError
from perovflow.records import FORMAT_VERSION
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.stores.profiles import MongoProfile, SQLiteProfile


@pytest.fixture(params=["sqlite", "mongodb"])
def profile(request):
    if request.param == "sqlite":
        return SQLiteProfile()
    return MongoProfile(**request.getfixturevalue("mongo_store"))


@pytest.fixture
def store(profile, tmp_path):
    with profile.collection(tmp_path, "docs", "key", [["kind", "n"]]) as opened:
        yield opened


def plain(docs):
    return [{field: value for field, value in doc.items() if field != "_id"} for doc in docs]


values = st.sampled_from([None, 0, 1, 2.5, "1", "a", "it's; --"])
documents = st.lists(
    st.fixed_dictionaries(
        {"key": st.integers(0, 9)},
        optional={"kind": values, "n": values, "free": values | st.lists(values, max_size=2)},
    ),
    max_size=10,
)
tests = (
    values
    | st.builds(lambda v: {"$in": v}, st.lists(values, max_size=3))
    | st.sampled_from([{"$ne": None}, {"$gt": 0}, {"$exists": False}])
)
criteria = st.dictionaries(st.sampled_from(["kind", "n", "free"]), tests, max_size=2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    documents,
    criteria,
    st.sampled_from([None, ["key"], ["n", "free"], {"free": 0}]),
    st.integers(0, 2),
    st.integers(0, 3),
)
def test_queries_answer_as_mongodb_does(store, docs, criteria, fields, skip, limit):
    store.remove_docs({})
    model = MongoClient().db.docs
    for doc in docs:
        store.update(dict(doc))
        model.replace_one({"key": doc["key"]}, dict(doc), upsert=True)
    expected = model.find(criteria, fields, sort=[("key", -1)], skip=skip, limit=limit)
    assert plain(store.query(criteria, fields, {"key": -1}, skip=skip, limit=limit)) == plain(
        expected
    )
    assert store.count(criteria) == model.count_documents(criteria)
    store.remove_docs(criteria)
    model.delete_many(criteria)
    assert store.count() == model.count_documents({})


def test_values_come_back_unchanged(store):
    doc = {
        "key": "é'\"",
        "when": datetime(2027, 1, 2, 3, 4, 5),
        "x": -0.1 - 0.2,
        "deep": {"a": [1, True, None]},
    }
    store.update(doc | {"nan": math.nan})
    for fields in (None, [*doc, "nan"]):
        (back,) = plain(store.query({"key": doc["key"]}, fields))
        assert math.isnan(back.pop("nan")) and back == doc


def test_grouping_and_totals(store):
    store.update([{"key": k, "kind": "ab"[k % 2], "n": k} for k in range(5)])
    assert sorted(store.distinct("kind")) == ["a", "b"]
    assert {label["kind"]: len(docs) for label, docs in store.groupby("kind")} == {"a": 3, "b": 2}
    assert store.total("n", {"kind": "a"}) == 6 and store.total("n", {"kind": "c"}) == 0


@job(data="large")
def produce(size):
    return {"large": random.Random(0).randbytes(size // 2).hex(), "small": 1}


@job
def measure(text):
    return len(text)


def test_it_serves_as_a_jobstore_for_outputs_of_20_megabytes(profile, tmp_path):
    first = produce(20 * 2**20)
    second = measure(first.output["large"])
    with Database.create(tmp_path, profile) as database:
        run_locally(Flow([first, second]), log=False, store=database.job_store, ensure_success=True)
    with Database(tmp_path) as database:
        assert database.job_store.get_output(second.uuid) == 20 * 2**20
        assert (
            database.job_store.get_output(first.uuid, load=True)["large"]
            == produce.original(20 * 2**20)["large"]
        )


def test_a_newer_format_is_refused(profile, tmp_path):
    with Database.create(tmp_path, profile) as database:
        database.save_campaign(
            database.campaign().model_copy(update={"format": FORMAT_VERSION + 1})
        )
        with pytest.raises(StoreError, match="Upgrade perovflow"):
            database.campaign()
    (tmp_path / ADDRESS_FILE).write_text('{"format": 99}')
    with pytest.raises(StoreError, match="has format 99"):
        Database(tmp_path)
