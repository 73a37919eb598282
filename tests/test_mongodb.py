"""Profiles, passwords, and campaigns that move between stores."""

import shutil

import pytest
import services
from helpers import command, finished_steps, toy_campaign, write_yaml
from services import PASSWORD

import perovflow
from perovflow import InputError, PerovflowError
from perovflow.campaign.file.loading import load_campaign
from perovflow.stores.database import COLLECTIONS, Database


def documents(folder):
    with Database(folder) as database:
        return {
            name: sorted(
                (
                    {f: v for f, v in doc.items() if f not in ("_id", "copy_id")}
                    for doc in database.store(name).query()
                ),
                key=lambda doc, key=key: doc[key],
            )
            for name, (key, _) in COLLECTIONS.items()
        }


def test_a_campaign_is_copied_there_and_back_whole(tmp_path, mongo_store, vasp):
    folder, campaign = tmp_path / "campaign", toy_campaign(engine=vasp, budget=1)
    perovflow.run(campaign, folder)
    before = documents(folder)
    assert all(before.values())
    done = command("copy", folder, "--to", write_yaml(tmp_path / "mongo.yaml", mongo_store))
    assert "1 calculations and 4 job outputs" in done.stdout
    assert documents(folder) == before
    with pytest.raises(InputError, match="another store"):
        perovflow.run(campaign, folder)
    assert (
        len(perovflow.run(campaign | {"budget": 2, "store": str(tmp_path / "mongo.yaml")}, folder))
        == 2
    )
    grown = documents(folder)
    perovflow.copy(folder, "sqlite")
    assert documents(folder) == grown != before


def test_campaigns_share_a_database_and_their_calculations(tmp_path, mongo_store):
    first = perovflow.run(
        toy_campaign(sites={"A": {"dopants": "Sr"}}, store=mongo_store), tmp_path / "a"
    )
    wider = toy_campaign(
        sites={"A": {"dopants": "Sr Ca", "max_dopants": 1}}, store=mongo_store, budget=20
    )
    second = perovflow.run(wider, tmp_path / "b")
    assert (len(first), len(second), len(finished_steps(tmp_path / "b"))) == (5, 9, 4)
    assert len(perovflow.export(tmp_path / "a")) == 5
    with pytest.raises(InputError, match="is a copy of"):
        perovflow.run(wider, shutil.copytree(tmp_path / "b", tmp_path / "c"))


def test_a_password_file_must_be_private(tmp_path, mongo_store):
    (secret := tmp_path / "secret").write_text(PASSWORD + "\n")
    store = mongo_store | {"password_env": None, "password_file": "secret"}
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(store=store))
    secret.chmod(0o644)
    with pytest.raises(PerovflowError, match="chmod 600"):
        perovflow.check(file)
    secret.chmod(0o600)
    assert perovflow.check(file).candidates


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password": PASSWORD}, "cannot stand here"),
        ({"host": f"mongodb://me:{PASSWORD}@127.0.0.1"}, "cannot stand here"),
        (f"mongodb://me:{PASSWORD}@127.0.0.1", "name a profile's file"),
        ({"password_env": PASSWORD}, "is not set"),
        ({"username": "nobody"}, "Authentication failed"),
        ({"username": None, "password_env": None}, "requires authentication"),
    ],
)
def test_no_error_shows_the_password(tmp_path, mongo_store, changes, cause):
    store = changes if isinstance(changes, str) else mongo_store | changes
    with pytest.raises(PerovflowError, match=cause) as caught:
        perovflow.run(toy_campaign(store=store), tmp_path)
    assert PASSWORD[:9] not in str(caught.value) and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "line",
    [
        "password: *S3CRET",
        "password: !S3CRET x",
        "password: S3CRET\npassword: b",
        "password_file: S3CRET",
    ],
)
def test_nor_does_a_slip_in_a_file(tmp_path, line):
    (tmp_path / "store.yaml").write_text(f"type: mongodb\nusername: me\n{line}\n")
    with pytest.raises(PerovflowError, match="password") as caught:
        load_campaign(toy_campaign(store=str(tmp_path / "store.yaml"))).store.password()
    assert "S3CRET" not in str(caught.value)


def test_an_old_site_file_does_not_lead_back_to_the_store_left_behind(tmp_path, mongo_store):
    perovflow.run(toy_campaign(budget=1, store=mongo_store), tmp_path)
    with services.mongodb() as other:
        perovflow.copy(tmp_path, new := other.profile(mongo_store["database"]))
        with pytest.raises(PerovflowError, match="outdated copy"):
            perovflow.run(toy_campaign(store=mongo_store), tmp_path)
        assert len(perovflow.run(toy_campaign(budget=2, store=new), tmp_path)) == 2
