"""Files as people and their programs save them give the clean file's result, or name the cause."""

import csv
import gzip
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

import perovflow
from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.chemistry.listing import compounds
from perovflow.structures.files import read_structure
from perovflow.tables.reading import read_table
from perovflow.tables.writing import write_table
from perovflow.thermo.competitors import formation_energies
from perovflow.yamlfile import read_yaml


def forms(**changes):
    return pytest.mark.parametrize("change", changes.values(), ids=changes)


def commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


ANY_TEXT = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16be": lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old_mac": lambda text: text.replace("\n", "\r"),
    "empty_rows": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "spaces_after": lambda text: text.replace("\n", "  \n"),
    "no_last_end": str.rstrip,
}


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


TABLE = """formula,e_form (meV/atom),volume (Å3)
SrTiO3,-3551.5,1059.5
La0.5Sr0.5FeO3,-2512,58.25
KNbO3,,61
LaCoO3,-2600.25,55.75
"""
ROWS = list(csv.reader(io.StringIO(TABLE)))


def assert_is_the_table(given):
    table = read_table(given, ["formula", "e_form"])
    assert [p.formula for p in compounds(table).perovskites] == [row[0] for row in ROWS[1:]]
    np.testing.assert_allclose(formation_energies(table), [-3.5515, -2.512, np.nan, -2.60025])
    assert table.numbers("volume (Å3)").tolist() == [1059.5, 58.25, 61, 55.75]


def semicolons(text):
    return commas(text.replace(",", ";"))


@forms(
    **ANY_TEXT,
    tabs=lambda text: text.replace(",", "\t"),
    bars=lambda text: text.replace(",", " | "),
    decimal_commas=semicolons,
    excel_hint=lambda text: "sep=;\n" + semicolons(text),
    upper=str.upper,
    lower=str.lower,
    title=lambda text: "Formula screening, run 3\n,,\n" + text,
    last_separator=lambda text: text.replace("\n", ",\n"),
    joined=lambda text: text.replace("KNbO3", text.splitlines()[0] + "\nKNbO3"),
    units_row=lambda text: "formula,e_form,volume\n-,[meV/atom],Å3\n" + text.partition("\n")[2],
    thousands=lambda text: text.replace("1059.5", '"1,059.5"'),
    thousands_points=lambda text: semicolons(text).replace("1059", "1.059"),
    thousands_spaces=lambda text: semicolons(text).replace("1059", "1\N{NO-BREAK SPACE}059"),
    typeset_minus=lambda text: text.replace("-", "\N{MINUS SIGN}"),
    full_width=lambda text: text.translate({ord(c): ord(c) + 0xFEE0 for c in "()-6"}),
    not_available=lambda text: text.replace(",,", ",#N/A,"),
)
def test_a_table_as_text(tmp_path, change):
    assert_is_the_table(saved(tmp_path / "table.CSV", change(TABLE)))


def workbook(path, rows):
    book = Workbook()
    book.active.append(["Read the next sheet"])
    sheet = book.create_sheet("Results")
    for row in [["Run 3"], [], *rows]:
        sheet.append([None, *row])
    book.save(path)
    return path


def test_a_table_in_the_other_formats(tmp_path):
    frame = pd.read_csv(io.StringIO(TABLE))
    frame.set_index("formula").to_parquet(parquet := tmp_path / "table.parquet")
    lines = frame.to_json(orient="records", lines=True, force_ascii=False)
    cells = [list(frame), *frame.astype(object).fillna("#N/A").to_numpy().tolist()]
    cells[2].append("a remark beside the table")
    for given_table in (
        frame,
        frame.set_index("formula"),
        parquet,
        workbook(tmp_path / "table.xlsx", cells),
        saved(tmp_path / "table.csv.gz", gzip.compress(TABLE.encode())),
        saved(tmp_path / "list.json", frame.to_json(orient="records", indent=2)),
        saved(tmp_path / "columns.json", frame.to_json()),
    ):
        assert_is_the_table(given_table)
    for change in ANY_TEXT.values():
        assert_is_the_table(saved(tmp_path / "table.jsonl", change(lines)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "Title\n\n" + TABLE.replace("-2512", "ca. 3"), "line 5: 'ca. 3' under e_form"),
        ("t.csv", TABLE.replace("-2512", "10²"), "line 3: '10²'"),
        ("t.csv", TABLE.replace("KNbO3", "KXxO3"), "line 4: 'KXxO3'"),
        ("t.csv", TABLE.replace("KNbO3", "LA2NIO4"), "line 4: .* letter case"),
        ("t.csv", commas(TABLE), "line 2: it has more cells .* decimal comma"),
        ("t.csv", 'formula,e_form\nSrTiO3,"-3,551"\n', "could mark decimals or thousands"),
        ("t.csv", "formula;e_form\nSrTiO3;-3,5\nCaTiO3;-3.6\n", "line 2: '-3,5'"),
        ("t.csv", TABLE.replace("KNbO3", '"KNbO3'), "line 4: a quotation mark"),
        ("t.csv", "formula,e_form,e_form\nSrTiO3,1,2\n", "two different columns"),
        ("t.csv", "formula,e_form\n,eV/cell\nSrTiO3,-17\n", "not an energy per atom"),
        ("t.csv", "", "is empty"),
        ("t.xlsx", "", "is empty"),
        ("t.xls", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500), "Save it as CSV"),
        ("t.jsonl", '\n{"formula": "SrTiO3"}\n\n{"formula": }\n', "line 4: not JSON"),
        ("t.jsonl", '{"formula": "SrTiO3"}\n\n{"formula": "Xx"}\n', "line 3: 'Xx'"),
        ("t.json", json.dumps([{"formula": "SrTiO3"}, 3]), "row 2: not an object"),
    ],
)
def test_a_bad_table_names_its_line_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        table = read_table(saved(tmp_path / name, content), ["formula", "e_form"])
        compounds(table), formation_energies(table)


def test_a_spreadsheets_error_is_no_empty_cell(tmp_path):
    file = workbook(tmp_path / "t.xlsx", [["formula", "e_form"], ["SrTiO3", "#DIV/0!"]])
    with pytest.raises(InputError, match="line 4: '#DIV/0!'"):
        read_table(file).numbers("e_form")


@given(
    st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 100), min_size=1, max_size=6),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_read_alike_in_any_convention(values, marks):
    texts = [
        f"{x:,.2f}".translate(str.maketrans(dict(zip(",.", marks, strict=True)))) for x in values
    ]
    assert read_table(pd.DataFrame({"x": texts})).numbers("x").tolist() == values


def test_no_and_nan_stay_chemistry(tmp_path):
    assert read_yaml(saved(tmp_path / "c.yaml", "dopants: [No, N, Y]")) == {
        "dopants": ["No", "N", "Y"]
    }
    rows = [["formula", "e_form"], ["NaN", -0.5], ["Na", 0], ["N2", 0]]
    mine = pd.DataFrame({"formula": ["NaN"], "e_form": [-0.4]})
    for references in (
        saved(tmp_path / "t.csv", "".join(f"{a},{b}\n" for a, b in rows)),
        saved(tmp_path / "t.json", pd.DataFrame(rows[1:], columns=rows[0]).to_json()),
        workbook(tmp_path / "t.xlsx", rows),
    ):
        (found,) = perovflow.hull(mine, references).itertuples()
        assert (found.decomposes_to, found.e_above_hull) == ("NaN", pytest.approx(0.1))


def test_published_tables_train_as_they_are(data):
    features = ["CN_4Å_mean", "q_Ti_min", "E_vacuum_dopant_face", "Ti_dopant_Ti_angle_std"]
    published = data / "tio2_pt_as_published.csv"
    model = perovflow.train(published, "E_formation", features=features)
    found = perovflow.predict(model, published)
    assert (found["mean"] - found["E_formation"]).abs().mean() < found["E_formation"].std() / 2

    # A model of all its rows takes a minute, so the workbook is read whole and a part is learnt.
    sheet, clean = (read_table(data / f) for f in ("li2018_as_published.xlsx", "li2018.csv"))
    assert compounds(sheet).perovskites == compounds(clean).perovskites
    np.testing.assert_allclose(formation_energies(sheet), formation_energies(clean), atol=1e-4)
    model = perovflow.train(sheet.cells[::32], "e_form", starter=False)
    errors = perovflow.predict(model, sheet.cells[5::32])["mean"] - formation_energies(sheet)[5::32]
    assert errors.abs().mean() < 0.15


CAMPAIGN = """# Müller's ferrites
host: LaFeO3
sites:
  A: {dopants: [Sr, Ba], fractions: [0, 0.25, 0.5]}
engine:
  fmax: 0.03
constraints: [3.85 < lattice_constant < 3.95]
budget: 12
"""


@forms(
    **ANY_TEXT,
    keys_upper=lambda text: re.sub(r"\w+:", lambda key: key[0].upper(), text),
    elements_lower=lambda text: text.replace("Sr, Ba", "sr, BA"),
    semicolons=lambda text: text.replace("[Sr, Ba]", "Sr; Ba"),
    no_spaces=lambda text: text.replace("0, 0.25, ", "0,0.25,"),
    no_break_spaces=lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    spaces_before_colons=lambda text: text.replace(":", " : "),
)
def test_a_campaign_file(tmp_path, change):
    clean = load_campaign(saved(tmp_path / "clean.yaml", CAMPAIGN))
    assert load_campaign(saved(tmp_path / "changed.yaml", change(CAMPAIGN))) == clean
    assert (clean.engine.fmax, clean.space.size) == (0.03, 9)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.25, 0.5", "0,1", "line 4: is 0,1 one number or two"),
        ("3.85", "3,85", "line 7: is 3,85 one number or two"),
        ("0.03", "0,03", "fmax: .* not '0,03'"),
        ("# Müller", "Müller", "line 2: .* a title needs #"),
        ("host: ", "host:", "line 3: .* with the space"),
        ("  fmax", "\tfmax", "line 6: .* not tabs"),
        ("budget: 12", "budget: 12\nbudget: 13", "line 9: .*duplicate key"),
    ],
)
def test_a_bad_campaign_file_names_its_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load_campaign(saved(tmp_path / "c.yaml", CAMPAIGN.replace(old, new)))


def test_commas_that_can_only_separate_are_left_alone(tmp_path):
    text = "a: [0,1]\nb: [2,2,1]\nc: [0,1/8, 1/4,1]\nd: 'x [1, 2,5]'  # 0,5\n"
    read = {"a": [0, 1], "b": [2, 2, 1], "c": [0, "1/8", "1/4", 1], "d": "x [1, 2,5]"}
    assert read_yaml(saved(tmp_path / "c.yaml", text)) == read


def test_a_password_is_not_echoed_in_any_encoding(tmp_path):
    file = saved(tmp_path / "c.yaml", "password: hunter2\npassword: hunter3\n".encode("utf-16"))
    with pytest.raises(InputError, match="line 2") as raised:
        read_yaml(file)
    assert "hunter" not in str(raised.value)


POSCAR = """SrTiO3, 3.905 Å
1.0
3.905 0.0 0.0
0.0 3.905 0.0
0.0 0.0 3.905
Sr Ti O
1 1 3
Direct
0.0 0.0 0.0
0.5 0.5 0.5
0.5 0.5 0.0
0.5 0.0 0.5
0.0 0.5 0.5
"""
CIF = """# in Å
data_SrTiO3
_symmetry_space_group_name_H-M 'P m -3 m'
_cell_length_a 3.905(2)
_cell_length_b 3.905
_cell_length_c 3.905
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
loop_
_atom_site_label
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
Sr1 0.0 0.0 0.0
Ti1 0.5 0.5 0.5
O1 0.5 0.5 0.0
"""
ANY_STRUCTURE = ANY_TEXT | {
    "decimal_commas": commas,
    "tabs": lambda text: re.sub(r"(?<=\d) (?=\d)", "\t", text),
    "indented": lambda text: text.replace("\n", "\n   "),
    "title": lambda text: "My best structure\n" + text,
    "lower": lambda text: text.lower().replace("'p m", "'P m"),
    "upper": lambda text: text.upper().replace(" M -3 M", " m -3 m"),
}


def assert_is_the_titanate(file):
    atoms = read_structure(file)
    assert sorted(atoms.symbols) == ["O", "O", "O", "Sr", "Ti"]
    assert atoms.cell.cellpar() == pytest.approx([3.905] * 3 + [90] * 3)
    titanium = list(atoms.symbols).index("Ti")
    bonds = atoms.get_distances(titanium, np.flatnonzero(atoms.numbers == 8), mic=True)
    assert bonds == pytest.approx([3.905 / 2] * 3)


@forms(**ANY_STRUCTURE)
def test_a_cif(tmp_path, change):
    assert_is_the_titanate(saved(tmp_path / "cell.cif", change(CIF)))


@forms(
    **ANY_STRUCTURE,
    commas_between=lambda text: text.replace(" ", ","),
    semicolons=lambda text: commas(text.replace(" ", ";")),
    no_title=lambda text: text.partition("\n")[2],
    number_as_title=lambda text: "2 2 2\n" + text.partition("\n")[2],
    velocities=lambda text: text + "\n" + "0.1E-02 0 0\n" * 5,
)
def test_a_poscar(tmp_path, change):
    assert_is_the_titanate(saved(tmp_path / "POSCAR", change(POSCAR)))


@pytest.mark.parametrize(
    "text",
    [POSCAR + "0.25 0.25 0.25\n", POSCAR.replace("0.5 0.5 0.0\n", "") + "\n" + "0 0 0.3\n" * 5],
)
def test_a_poscar_whose_counts_and_positions_differ_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="counts 5 atoms, and lists"):
        read_structure(saved(tmp_path / "POSCAR", text))


@given(st.text('=+-@ ;,\t\r\n"a1(', min_size=1, max_size=8))
def test_no_exported_cell_is_a_formula_in_any_spreadsheet(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "export.csv"
    write_table(pd.DataFrame({text: [text, None], "number": [-1.5, 2]}), file)
    written = file.read_bytes().decode()
    rows = list(csv.reader(io.StringIO(written, newline="")))
    assert rows[1][0].replace("'", "") == re.sub("\r\n?", "\n", text)
    assert rows[1][1] == "-1.5"
    for cell in (part for row in rows for each in row for part in re.split("[;\t\n]", each)):
        assert not re.match(" *[=@]|[-+]", cell) or re.fullmatch(r"[-+][\d.,]+", cell)


@pytest.mark.parametrize("queue", ["slurm", "pbs"])
def test_a_job_script_takes_any_folder_name_as_a_name(tmp_path, monkeypatch, queue):
    pytest.importorskip("fireworks")
    from perovflow.execution.cluster.kinds import Cluster
    from perovflow.execution.cluster.scripts import job_script

    odd = 'it\'s "my" $(echo a) `echo b` $$ $${queue} PRE_ROCKET;\nexit 3'
    (folder := tmp_path / odd / "pf01-ab").mkdir(parents=True)
    echo = saved(tmp_path / "python with space", '#!/bin/sh\nprintf %s "$4"\n')
    echo.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(echo))
    settings = Cluster(queue=queue, options={"account": "a;b"})
    script = job_script(settings, settings.request("relax", 20, parallel=True), 1, folder)
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert (Path(done.stdout), done.stderr) == (folder, "")
