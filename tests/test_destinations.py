"""No command writes its result over one of its inputs."""

import inspect
import shutil

import pandas as pd
import pytest
from ase.build import bulk
from helpers import command, toy_campaign, write_yaml

import perovflow
from perovflow import InputError

TABLE = "formula,e_form\nLaFeO3,-2.85\nSrFeO3,-2.2\nLaCoO3,-2.6\nLaMnO3,-3\nCaMnO3,-2.7\n"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "t.csv").write_text(TABLE)
    bulk("MgO", "rocksalt", 4.2).write(folder / "POSCAR")
    write_yaml(folder / "list.yaml", {"formulas": "t.csv"})
    picks = {"sources": ["../t.csv:e_form"], "shortlist": 0}
    perovflow.run(write_yaml(folder / "c" / "campaign.yaml", toy_campaign(picks=picks, budget=1)))
    return folder


@pytest.mark.parametrize(
    "arguments",
    [
        "import t.csv --dir new -o t.csv",
        "relax POSCAR -o POSCAR",
        "relax POSCAR -o link",
        "ground-state POSCAR -o POSCAR",
        "vacancy POSCAR --by-site POSCAR",
        "screen t.csv -o t.csv",
        "screen list.yaml -o t.csv",
        "suggest c -o t.csv",
        "suggest c/campaign.yaml -o t.csv",
        "export c -o t.csv",
        "verify c -o t.csv",
        "hull list.yaml --references t.csv -o t.csv",
    ],
)
def test_an_input_is_never_overwritten(template, tmp_path, arguments):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    (tmp_path / "link").symlink_to("POSCAR")
    done = command(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2 and "it is an input" in done.stderr
    for name in ("t.csv", "POSCAR"):
        assert (tmp_path / name).read_bytes() == (template / name).read_bytes()


def test_a_campaign_that_has_no_file_still_guards_its_sources(tmp_path):
    (file := tmp_path / "t.csv").write_text(TABLE)
    perovflow.run(toy_campaign(picks={"sources": [file]}, budget=1), tmp_path / "c")
    with pytest.raises(InputError, match="it is an input"):
        perovflow.export(tmp_path / "c", file)


def test_an_earlier_result_may_be_replaced(template, tmp_path):
    shutil.copytree(template / "c", folder := tmp_path / "c")
    for _ in range(2):
        perovflow.export(folder, folder / "all.csv")
    assert len(pd.read_csv(folder / "all.csv")) == 1


def test_two_results_need_two_files(tmp_path):
    with pytest.raises(InputError, match="its own file"):
        perovflow.vacancy("SrTiO3", output=tmp_path / "v.csv", by_site=tmp_path / "v.csv")


@pytest.mark.parametrize("name", [name for name in dir(perovflow) if name.islower()])
def test_every_command_that_writes_is_guarded(name):
    function = getattr(perovflow, name)
    assert hasattr(function, "__wrapped__") == ("output" in inspect.signature(function).parameters)


def test_structures_are_exported_after_a_table_was_imported(template, tmp_path):
    shutil.copytree(template / "c", folder := tmp_path / "c")
    perovflow.import_runs(template / "t.csv", folder)
    assert len(perovflow.export(folder, structures=tmp_path / "cells")) == 6
    assert len(list((tmp_path / "cells").glob("*.cif"))) == 1


def test_relax_fails_if_a_row_has_no_formation_energy(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_RAISE", "2")  # O2, the reference
    engine = write_yaml(tmp_path / "own.yaml", {"model": "toy-own"})
    done = command("relax", "SrTiO3", "--engine", engine)
    assert done.returncode == 1 and "no formation energy" in done.stdout
