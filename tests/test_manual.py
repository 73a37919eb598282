"""The manual's commands, programs and files work as they stand."""

import os
import re
import runpy
import shlex
import shutil
import textwrap

import pandas as pd
import pytest
from helpers import ROOT, command, toy_campaign, write_yaml
from mock_materials_project import materials_project
from ruamel.yaml import YAML
from services import only

import perovflow
from perovflow.campaign.file.loading import load_campaign

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PHASES = {"Ba": 0, "Ti": 0, "O2": 0, "BaO": -2.8, "TiO2": -3.5}


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)```", page.read_text(), re.M | re.S)
    return [textwrap.dedent(text) for _, text in found]


def commands(page):
    """The lines that install are `.ci/run`'s own."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("perovflow ")]


def pages(having):
    return pytest.mark.parametrize("page", [*filter(having, PAGES)], ids=lambda page: page.name)


def provide(name, folder, data):
    """What a page takes the reader to have."""
    tables = {
        "results.csv": lambda: pd.read_csv(data / "mp2019_perovskites.csv").sample(
            120, random_state=0
        ),
        "candidates.csv": lambda: pd.DataFrame({"formula": ["Sr2FeMoO6", "La0.5Sr0.5MnO3"]}),
        "mine.csv": lambda: pd.DataFrame({"formula": ["BaTiO3"], "e_form": [-3.4]}),
        "abo3.csv": lambda: pd.read_csv(data / "emery2017.csv").query("B == 'Fe'"),
        "doped.csv": lambda: pd.read_csv(data / "vacancy_doped_15.csv"),
        "configurations.csv": lambda: pd.DataFrame(
            {"N": n, "spacing_min": 3 + n % 4, "e_dopant": 5 - n**0.5 / 10} for n in range(1, 21)
        ),
    }
    if name in tables:
        tables[name]().to_csv(folder / name, index=False)
    elif name == "old-runs":
        shutil.copytree(data / "vasp" / "FeO_U_relax", folder / name / "FeO")


def run_page(page, folder, data):
    for arguments in commands(page):
        for name in (word for word in arguments if not (folder / word).exists()):
            provide(name, folder, data)
        if arguments[0] in ("report", "status") and not (folder / arguments[1]).exists():
            perovflow.run(toy_campaign(budget=3), folder / arguments[1], workers=1)
        done = command(*arguments, cwd=folder)
        assert done.returncode == 0, (arguments, done.stderr)
        if "-o" in arguments:
            assert (folder / arguments[arguments.index("-o") + 1]).exists()


@pages(lambda page: commands(page) and page.stem != "clusters")
def test_commands(page, tmp_path, data, monkeypatch):
    with materials_project(PHASES) as mock:
        monkeypatch.setenv("PEROVFLOW_OPTIMADE", mock.root)
        monkeypatch.setenv("MP_API_KEY", "")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        run_page(page, tmp_path, data)


@only("slurm")
def test_the_way_to_the_first_job(tmp_path, data, site, vasp):
    own = {name: vasp[name] for name in ("command", "potcar_dir", "prerelax")}
    write_yaml(tmp_path / "site.yaml", site | {"vasp": own})
    try:
        run_page(ROOT / "docs" / "clusters.md", tmp_path, data)
        assert "running" in set(perovflow.export(tmp_path / "lsf").state)
    finally:
        perovflow.cancel(tmp_path / "lsf")


@pages(lambda page: blocks(page, "python"))
def test_programs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert re.search(r"\d", capsys.readouterr().out)


@pages(lambda page: blocks(page, "yaml") and page.stem != "clusters")
def test_campaign_files(page):
    sites = [*map(YAML(typ="safe").load, blocks(ROOT / "docs" / "clusters.md", "yaml"))]
    for text in blocks(page, "yaml"):
        campaigns = [load_campaign(YAML(typ="safe").load(text), site) for site in sites]
        assert (campaigns[0].executor.type, campaigns[0].store.type) == ("slurm", "sqlite")
        assert (campaigns[-1].executor.type, campaigns[-1].store.type) == ("fireworks", "mongodb")


def test_the_page_of_keys_is_that_of_the_schema():
    script = runpy.run_path(ROOT / "docs" / "generate.py")
    assert script["FILE"].read_text("utf-8") == script["page"](), "run `make schemas`"


@pages(lambda page: True)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles),
        ]


def test_help_loads_no_heavy_library():
    loaded = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in loaded and not re.search(r"\| +(numpy|pandas|pydantic|torch|ase)\b", loaded)
