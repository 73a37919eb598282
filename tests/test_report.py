"""The page, in Chromium; its figures as files; and the terminal's view."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browser import BROWSER_PROGRAMS, chromium, opened
from conftest import need
from helpers import COMMAND, command, toy_campaign, write_yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from synthetic import synthetic_campaign

import perovflow
from perovflow import InputError
from perovflow.campaign.results import ranking
from perovflow.campaign.store import open_campaign
from perovflow.reporting import page as pages
from perovflow.reporting.charts.predictions import covered
from perovflow.reporting.charts.stability import stability
from perovflow.reporting.methods import Methods
from perovflow.reporting.privacy import masked
from perovflow.reporting.scenes import scene
from perovflow.reporting.snapshot import snapshot
from perovflow.structures.files import read_structure
from perovflow.structures.slabs import lepidocrocite

pytestmark = pytest.mark.xdist_group("report")

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}} $\\frac$ <!--"
GOAL = {"objective": ["e_above_hull", "max lattice_constant"], "constraints": ["e_form < -2.4"]}


@pytest.fixture(scope="module")
def browser():
    need(BROWSER_PROGRAMS)
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Two objectives and a constraint, with failures, and ten calculations open."""
    folder = synthetic_campaign(tmp_path_factory.mktemp("running"), 150, 10, budget=200, **GOAL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PLAIN_UP_TO", 0)  # packed, as a large campaign's data are
        perovflow.report(folder)
    return folder


@pytest.fixture
def page(browser, running):
    with opened(browser, running / "report.html") as shown:
        yield shown


def column(page, table, key):
    return page.locator(f"[data-table={table}] td[data-key={key}]").all_text_contents()


def numbers(page, table, key):
    return [float(text.replace("−", "-").replace(",", "")) for text in column(page, table, key)]


def charts(page):
    """The names of those whose picture has loaded."""
    drawn = "all => all.filter(f => f.querySelector('img').naturalWidth).map(f => f.dataset.chart)"
    return set(page.locator("figure").evaluate_all(drawn))


def test_a_running_campaign_has_every_part(page, running):
    table = perovflow.export(running)
    with open_campaign(running) as database:
        ranked = ranking(database)
    assert snapshot(running).results["id"].tolist() == ranked["id"].tolist()
    assert column(page, "best", "name") == ranked["formula"][:10].tolist()
    for key, name in (("e_above_hull", "e_above_hull"), ("e_form_mean", "predicted")):
        assert numbers(page, "best", key) == pytest.approx(ranked[name][:10], abs=5.1e-4)
    assert column(page, "best", "standing").count("front") == ranked["front"].sum()
    assert charts(page) == {
        *("best_so_far", "budget", "predicted_e_form", "calibration", "errors", "pareto", "hull"),
        *("map_e_above_hull", "map_lattice_constant", "element_pairs", "elements", "hull_cut"),
        *("element_shares", "constraint_e_form", "failures", "core_hours", "cost_each"),
    }
    failed = table["state"][~table["state"].isin(["done", "running"])].value_counts()
    causes = zip(column(page, "failures", "state"), numbers(page, "failures", "count"), strict=True)
    assert sorted(causes) == sorted(failed.items())
    assert numbers(page, "cost", "core_hours") == pytest.approx([table.core_hours.sum()], rel=0.01)
    text = page.inner_text("body")
    assert "140 of 200" in text and "in progress" in text
    assert f"{(table.predicted - table.e_form).abs().mean():.3f} eV/atom" in text
    assert not re.search(r"(?<!not )(?<!with )DFT(?! energy corrections)", text)
    assert not re.search(r"\b(nan|NaN|None|null|undefined)\b", text) and str(running) not in text


def test_tables_sort_filter_and_turn_pages(page, running):
    table, listing = perovflow.export(running), page.locator("[data-table=calculations]")
    heading = listing.locator("th[data-key=e_form] button")
    for rising in (True, False):
        heading.click()
        wanted = table["e_form"].sort_values(ascending=rising)
        assert numbers(page, "calculations", "e_form") == pytest.approx(wanted[:15], abs=5.1e-4)
    listing.get_by_text("Next").click()
    assert numbers(page, "calculations", "e_form") == pytest.approx(wanted[15:30], abs=5.1e-4)

    def shows(rows):
        return f"of {rows.sum()}, filtered" in listing.locator("output").inner_text()

    listing.locator("input[data-key=e_form]").fill("< -3")
    assert shows(low := table["e_form"] < -3)
    listing.locator("input[data-key=e_form]").fill("-3.2..-3")
    assert shows(low := low & (table["e_form"] >= -3.2))
    listing.get_by_placeholder("Filter rows").fill("La done")
    assert shows(low & table["formula"].str.contains("La"))
    listing.locator("select[data-key=state]").select_option("running")
    assert "No rows" in listing.inner_text()


def test_the_structure_rotates_and_follows_the_choice(page, tmp_path):
    canvas = page.locator("canvas")

    def picture():
        return canvas.evaluate("canvas => canvas.toDataURL()")

    canvas.hover()
    first, box = picture(), canvas.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 40, box["y"] + 60, steps=3)
    page.mouse.up()
    dragged = picture()
    page.mouse.move(box["x"] + 90, box["y"] + 90)
    assert picture() == dragged != first
    canvas.press("ArrowLeft")
    assert picture() != dragged

    page.locator("[data-table=best] tbody tr").nth(4).click()
    formula = column(page, "best", "name")[4]
    with page.expect_download() as saved:
        page.locator("#viewer [data-save=cif]").click()
    saved.value.save_as(file := tmp_path / "chosen.cif")
    symbols = set(re.findall("[A-Z][a-z]?", formula))
    assert set(read_structure(file).symbols) == symbols
    assert set(page.locator("#viewer .elements span").all_text_contents()) == symbols


def test_a_figure_names_its_points_and_saves_itself(page, tmp_path):
    figure = page.locator("[data-chart=pareto]")
    with page.expect_download() as saved:
        figure.locator("[data-save=png]").click()
    pixels = np.asarray(Image.open(saved.value.path()).convert("RGB"))
    with page.expect_download() as saved:
        figure.locator("[data-save=svg]").click()
    assert ElementTree.parse(saved.value.path()).getroot().tag.endswith("svg")

    # Below the legend, the leftmost point in the front's colour is the best candidate.
    rows, columns = np.nonzero((pixels == (0xD9, 0x62, 0x2B)).all(axis=2))
    below = rows > 0.08 * len(pixels)
    where = np.array([columns[below].min(), rows[below][columns[below].argmin()]])
    x, y = where * figure.locator("img").bounding_box()["width"] / pixels.shape[1]
    figure.locator("img").hover(position={"x": x + 4, "y": y})
    assert page.text_content("#tip").splitlines()[0] == column(page, "best", "name")[0]


def test_the_cut_is_convex_and_no_result_lies_below_it(running):
    (chart,) = (each for each in stability(snapshot(running)) if each.name == "hull_cut")
    hull, *results = chart.figure.axes[0].lines
    x, y = hull.get_data()
    assert (np.diff(np.diff(y) / np.diff(x)) > -1e-6).all() and y[[0, -1]] == pytest.approx([0, 0])
    points = np.vstack([line.get_xydata() for line in results])
    assert (points[:, 1] - np.interp(points[:, 0], x, y)).min() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("too_sure", [1, 3])
def test_calibration_tells_honest_intervals_from_narrow_ones(too_sure):
    rows = pd.DataFrame({"error": np.random.default_rng(0).normal(0, too_sure, 5000), "std": 1.0})
    wanted = {1: [0.5, 0.9], 3: [0.178, 0.417]}[too_sure]
    assert covered(rows, np.array([0.5, 0.9])) == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_figures_save_without_a_browser(tmp_path, kind, start):
    folder = synthetic_campaign(tmp_path / "few", 2)
    file = perovflow.report(folder, tmp_path / "r.html", tmp_path / "figures", kind)
    saved = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    named = re.findall(r'data-chart="(\w+)"', file.read_text())
    assert set(saved) == {f"{name}.{kind.lower()}" for name in named} and "hull" in named
    assert all(content.startswith(start) for content in saved.values())
    assert kind != "SVG" or b"not DFT" in saved["hull.svg"]


def test_a_campaign_that_never_ran(browser, tmp_path):
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign())
    done = command("report", tmp_path, "-o", output := tmp_path / "r.html")
    assert done.returncode == 0 and sorted(tmp_path.iterdir()) == [file, output], done.stderr
    with opened(browser, output) as page:
        text = page.inner_text("body")
        assert "not started" in text and "0 of 6" in text and "engine.model" in text
        assert page.locator("section").count() == page.locator("nav a").count() == 9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"directory": "nowhere"}, "No campaign has run"),
        ({"output": "store.sqlite"}, "it is an input"),
        ({"output": "r.pdf"}, "name a .html file"),
        ({"output": "nowhere/r.html"}, "its folder does not exist"),
        ({"figures": "f", "format": "jpg"}, "png, svg, pdf"),
        ({"figures": "store.sqlite"}, "not a folder"),
    ],
)
def test_bad_arguments_name_their_cause(running, monkeypatch, arguments, cause):
    monkeypatch.chdir(running)
    before = sorted(running.iterdir())
    with pytest.raises(InputError, match=cause):
        perovflow.report(**{"directory": "."} | arguments)
    assert sorted(running.iterdir()) == before


def test_imports_stay_text_and_keep_to_their_schemes(browser, tmp_path):
    mine = {"formula": ["SrTiO3", "CaTiO3", "BaTiO3", MARKUP], "e_form": [-3.4, -3.6, -3.5, -1]}
    pd.DataFrame(mine).to_csv(first := tmp_path / "<b>$a^$ & 'b'.csv", index=False)
    (second := tmp_path / "other.csv").write_text("formula,e_form\nLaAlO3,-3.9\nKTaO3,-3.45\n")
    perovflow.import_runs([first, second], folder := tmp_path / "<i>mine")
    with opened(browser, perovflow.report(folder)) as page:
        assert column(page, "best", "name") == ["CaTiO3", "BaTiO3", "SrTiO3"]
        assert column(page, "failures", "name") == [MARKUP] and page.inner_text("h1") == "<i>mine"
        assert first.name in page.inner_text("#methods") and "DFT" not in page.inner_text("body")
        assert page.locator("b, h1 i, img[src=x]").count() == 0
        page.locator("[data-table=calculations] th[data-key=e_form] button").click()
        assert " ".join(column(page, "calculations", "name")[:5]) in (
            "CaTiO3 BaTiO3 SrTiO3 LaAlO3 KTaO3",
            "LaAlO3 KTaO3 CaTiO3 BaTiO3 SrTiO3",
        )


def test_imported_vasp_runs(browser, data, tmp_path):
    table = perovflow.import_runs(data / "vasp", tmp_path, workers=1)
    with opened(browser, perovflow.report(tmp_path)) as page:
        lacking = table["cause"].str.contains("converge", case=False)
        page.locator("[data-table=calculations] input[data-key=cause]").fill("converge")
        assert f"of {lacking.sum()}," in page.inner_text("[data-table=calculations] output")
        assert "DFT in VASP" in page.inner_text("#methods") and "failures" in charts(page)
        assert page.locator("#viewer option").count() > 0


def test_no_secret_is_in_the_page(running, tmp_path):
    shutil.copytree(running, folder := tmp_path / "copy")
    with open_campaign(folder) as database:
        record, (kept, *others) = database.campaign(), database.find(state="done")
        database.remove([c.id for c in database.find() if c.id not in (kept.id, others[0].id)])
        options = {"API_KEY": "hunter1", "url": "https://me:hunter2@models.invalid", "size": "big"}
        settings = record.settings | {
            "engine": record.settings["engine"] | {"options": options},
            "executor": {"type": "fireworks", "pre_rocket": "export PW=hunter3"},
        }
        refusal = "sbatch: bad token=hunter4"
        database.save_campaign(record.model_copy(update={"settings": settings, "refusal": refusal}))
        scheme = kept.scheme.model_copy(update={"settings": options})
        failed = {"state": "failed", "e_form": None, "cause": "refused {'password': 'hunter 5'}"}
        database.save([kept.updated(scheme=scheme), others[0].updated(**failed)])
    text = perovflow.report(folder).read_text()
    assert "hunter" not in text and "size = big" in text and "refused {'password'" in text


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=8))
def test_a_password_in_a_message_is_masked_whatever_it_holds(rest):
    for message in ("mongodb://me:{}@db:27017 is down", "DB_PASSWORD={} is wrong", "--token {} x"):
        assert masked(message.format(f"hunter{rest}2")) == message.format("[hidden]")


def test_dft_verdicts_stand_apart_from_the_potentials_results(browser, vasp, tmp_path):
    phases = "formula,e_form,corrections\n" + "".join(
        f"{formula},-0.1,MP2020\n" for formula in ("SrO", "CaO", "TiO2", "SrTiO3", "CaTiO3")
    )
    (tmp_path / "phases.csv").write_text(phases)
    space = {"host": "SrTiO3", "sites": {"A": {"dopants": "Ca", "fractions": [0, 1]}}, "budget": 2}
    checked = {"verify": {"top": 1, "engine": vasp}, "competing_phases": tmp_path / "phases.csv"}
    ranked = perovflow.run(toy_campaign(**space, **checked), tmp_path, workers=1)
    (judged,) = ranked.attrs["verdicts"]
    with opened(browser, perovflow.report(tmp_path)) as page:
        card = page.locator(".leader").first
        assert judged["verdict"] in card.inner_text() and "finished" in page.inner_text("header")
        assert f"{judged['engine']} (DFT)" in card.locator(".again").inner_text()
        assert set(column(page, "best", "origin")) == {"ML potential, not DFT"}
        assert "as verified" in page.locator("#viewer option").nth(1).text_content()
    methods = Methods(snapshot(tmp_path))
    for part in (
        "not with DFT",
        "DFT in VASP",
        "PBE functional",
        "ENCUT = 520",
        "Ti_pv",
        "atomate2",
    ):
        assert part in methods.text
    cited = {
        int(n) for group in re.findall(r"\[([\d, ]+)\]", methods.text) for n in group.split(",")
    }
    assert cited == set(range(1, len(methods.references) + 1))
    assert any("Kresse" in line for line in methods.references)
    assert not any("GPAW" in line or "Y. Park" in line for line in methods.references)


def test_vacancies_as_an_objective(browser, tmp_path):
    goal = {"objective": ["e_form", "e_vac"], "vacancies": {"sites": 1, "size_check": False}}
    ranked = perovflow.run(toy_campaign(budget=5, **goal), tmp_path, workers=1)
    with opened(browser, perovflow.report(tmp_path)) as page:
        assert numbers(page, "best", "e_vac") == pytest.approx(ranked["e_vac"], abs=5.1e-3)
        assert {"pareto", "predicted_e_vac", "map_e_vac"} <= charts(page)
        assert "vacancy" in column(page, "cost", "kind") and "half of O2" in page.inner_text("main")


def test_dopants_in_a_host(browser, tmp_path):
    host = {"host": "lepidocrocite", "supercell": [3, 2, 1], "engine": {"model": "toy"}}
    sites = {"substitute": {"element": "O", "coordination": 2, "face": "top"}, "counts": "1 to 6"}
    ranked = perovflow.run(host | sites | {"dopants": "Pt Ag", "budget": 8}, tmp_path, workers=1)
    with opened(browser, perovflow.report(tmp_path)) as page:
        assert column(page, "best", "id") == ranked["id"].tolist()
        assert ranked["variant"][0] in page.locator(".leader").first.inner_text()
        assert {"dopants", "predicted_e_dopant"} <= charts(page) and "elements" not in charts(page)


def test_a_slab_across_its_cells_face_is_drawn_in_one_piece():
    (slab := lepidocrocite()).center(about=0)
    heights = np.array(scene(slab)["places"])[:, 2]
    assert np.ptp(heights) == pytest.approx(np.ptp(slab.positions[:, 2]), abs=0.02)


def test_watching_follows_a_campaign_to_its_end(tmp_path):
    folder = synthetic_campaign(tmp_path, 3, running=1)
    arguments = [*COMMAND, "status", folder, "--watch", "--json", "--interval", "0.1"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as watcher:
        first = json.loads(watcher.stdout.readline())
        with open_campaign(folder) as database:
            database.save([c.updated(state="failed") for c in database.find(state="running")])
        last = json.loads(watcher.communicate(timeout=60)[0].splitlines()[-1])
    assert (first["states"]["running"], last["states"]["running"], watcher.returncode) == (1, 0, 0)


def test_watching_in_a_terminal_ends_quietly_at_ctrl_c(running):
    ours, theirs = pty.openpty()
    arguments, shown = [*COMMAND, "status", running, "--watch"], b""
    with subprocess.Popen(
        arguments, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as watcher:
        os.close(theirs)
        while b"Ctrl-C" not in shown:
            shown += os.read(ours, 4096)
        watcher.send_signal(signal.SIGINT)
        with suppress(OSError):  # Linux's way of saying that the other end has closed
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert watcher.returncode == 0 and b"70% of the calculations" in shown
    assert b"10 running" in shown and b"Stopping" not in shown and b"Traceback" not in shown
