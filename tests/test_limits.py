"""Input past the limits is refused in little time and memory, and no input crashes a parser."""

import gzip
import resource
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given, settings
from hypothesis import strategies as st

from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.chemistry.formulas import parse_formula

HEAD, ROWS = b"formula,e_form\n", 2_000_001
WIDE_ROW = b"SrTiO3" + b",1.5" * 40 + b"\n"
MANY = "[Sr, Ba, Ca, Pr, Nd, Sm, Gd, Y, Na, K]"
BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 30)
)


def poscar(count):
    places = np.indices((50, 50, 100)).reshape(3, -1).T[:count] / (50, 50, 100)
    head = f"x\n1\n150 0 0\n0 150 0\n0 0 300\nO\n{count}\nDirect\n"
    return head + "".join(f"{x} {y} {z}\n" for x, y, z in places)


def cif(count):
    cell = "".join(f"_cell_length_{k} 300\n" for k in "abc")
    cell += "".join(f"_cell_angle_{k} 90\n" for k in ("alpha", "beta", "gamma"))
    names = "".join(f"_atom_site_{k}\n" for k in "label fract_x fract_y fract_z".split())
    sites = "".join(f"O{k} {line}\n" for k, line in enumerate(poscar(count).splitlines()[8:]))
    return f"data_x\n{cell}loop_\n{names}{sites}"


def site(text):
    return f"host: LaFeO3\nsites:\n  A: {text}\n"


CASES = {
    "space": (
        "check c.yaml",
        site(f"{{dopants: {MANY}, fractions: 0 to 1 step 1/40, max_dopants: 10}}"),
        "100,000,000",
    ),
    "range": ("check c.yaml", site("{dopants: Sr, fractions: 0 to 1 step 1e-12}"), "fractions"),
    "counts": (
        "check c.yaml",
        "host: lepidocrocite\nsubstitute: O\ndopants: Pt\ncounts: 1 to 10000000000",
        "counts",
    ),
    "merges": ("check c.yaml", BOMB, "1 MB"),
    "nesting": ("check c.yaml", "host: " + "[" * 500_000, "YAML"),
    "fraction": ("relax La0.9371Sr0.0629FeO3", None, "does not fit"),
    "supercell": ("orderings La0.5Sr0.5FeO3 --supercell 900 900 900 --count", None, "2,000"),
    "vacancy": ("vacancy SrTiO3 --atoms 1000000000", None, "2000"),
    "POSCAR": ("relax POSCAR", lambda: poscar(250_000), "2,000"),
    "CIF": ("relax c.cif", lambda: cif(50_000), "2,000"),
    "rows": ("train t.csv --target e_form", lambda: HEAD + b"SrTiO3,1\n" * ROWS, "2,000,000"),
    "wide rows": (
        "screen t.csv.gz",
        lambda: gzip.compress(b"formula" + b",x" * 40 + b"\n" + WIDE_ROW * ROWS, 1),
        "2,000,000",
    ),
    "JSON": ("hull t.jsonl", lambda: b'{"formula": "SrTiO3", "e_form": 1}\n' * ROWS, "2,000,000"),
    "Parquet": (
        "screen t.parquet",
        lambda: pd.DataFrame({"formula": np.zeros(40_000_000, bool)}).to_parquet(),
        "2,000,000",
    ),
}


def capped():
    """Processor time, so that a busy machine changes nothing."""
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(tmp_path, case):
    line, content, cause = CASES[case]
    if content := content() if callable(content) else content:
        file = tmp_path / line.split()[1]
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    done = command(*line.split(), cwd=tmp_path, preexec_fn=capped)
    assert done.returncode == 2 and cause in done.stderr, done.stderr[-500:]
    assert len(done.stderr) < 600


def pieces(words):
    return st.lists(st.sampled_from([*words.split(), " ", " "]), max_size=9).map("".join)


NUMBERS = "0 1 2 3 9 0.5 0.33 . , / - + e % 1e999 1/0 ₂ ² ٣ nan inf"
FORMULAS = pieces(f"La Sr Fe Co O O3 Pt No δ x ( ) [ ] {NUMBERS}")
WORDS = pieces(f"Sr Co O Pt to step < > = max e_vac lattice_constant a b c top auto ; {NUMBERS}")
VALUES = st.recursive(
    st.one_of(WORDS, FORMULAS, st.floats(), st.integers(), st.booleans(), st.none()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
KEYS = """
host sites sites.A sites.A.dopants sites.A.fractions sites.A.max_dopants max_dopants families
formulas oxygen_deficiency compensation exclude screens screens.t screens.tau cell cell.atoms
cell.tilt cell.ordering objective constraints conditions conditions.temperature conditions.po2
vacancies.sites picks.rule picks.threshold verify verify.engine engine engine.model engine.fmax
budget budget.core_hours seed store executor executor.workers""".split()
DOPANT_KEYS = """supercell substitute substitute.element substitute.coordination substitute.face
substitute.depth dopants counts draws chemical_potentials""".split()
VASP_KEYS = "incar incar.ENCUT incar.LDAUU incar.MAGMOM kpoints potcar magnetic_order".split()


def loaded(campaign, key, value):
    *outer, last = key.split(".")
    place = campaign
    for name in outer:
        place = place.setdefault(name, {})
    place[last] = value
    return load_campaign(campaign)


@settings(max_examples=1000)
@given(FORMULAS, FORMULAS)
def test_any_formula_is_read_or_refused(first, second):
    with suppress(InputError):
        found = parse_formula(f"La{first}Fe{second}O3")
        assert parse_formula(found.formula).counts == found.counts


@settings(max_examples=1500)
@given(st.sampled_from([*KEYS, *(f"engine.{key}" for key in VASP_KEYS)]), VALUES)
def test_any_campaign_value_is_read_or_refused(key, value):
    campaign = {"host": "LaFeO3", "sites": {"A": {"dopants": "Sr"}}}
    campaign |= {"engine": {"name": "vasp"}} if key[7:] in VASP_KEYS else {}
    with suppress(InputError):
        read = loaded(campaign, key, value)
        assert read.space.size >= 0
        assert load_campaign(read.model_dump(mode="json")).setup == read.setup


@settings(max_examples=400)
@given(st.sampled_from(DOPANT_KEYS), VALUES)
def test_any_choice_of_sites_is_read_or_refused(key, value):
    campaign = {"host": "lepidocrocite", "supercell": [2, 2, 1], "dopants": "Pt"}
    with suppress(InputError):
        assert loaded(
            campaign | {"substitute": {"element": "O"}}, key, value
        ).configurations.rows.size
