import pytest
from helpers import ROOT, command

import perovflow
from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign

CLEAN = """\
host: LaFeO3
sites:
  A:
    dopants: [Sr, Ba]
    fractions: [0, 0.25, 0.5]
budget: 4
"""


def saved(tmp_path, content):
    file = tmp_path / "campaign.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        "---\n# a title\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("host", "Host").replace("A:", "a:").replace("Sr, Ba", "BA, sr, Sr"),
        CLEAN.replace("[Sr, Ba]", "Sr, Ba").replace("[0, 0.25, 0.5]", "0; 0,25; 50%"),
        CLEAN.replace("[0, 0.25, 0.5]", "0,0.25,0.5"),
        CLEAN.replace("0.25, 0.5", "1/2, 1/4").replace("budget: 4", "budget:\n  Calculations: '4'"),
        CLEAN + "engine: Potential\nobjective: Energy above hull\nscreens:",
        CLEAN + "store: SQLite\ncell: {atoms: Auto}\nscreens: {tau: true}",
    ],
)
def test_a_file_as_people_save_it_is_the_clean_file(tmp_path, content):
    assert load_campaign(saved(tmp_path, content)) == load_campaign(saved(tmp_path, CLEAN))


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("Ba", "Bx"), "sites.A.dopants: 'Bx' is not an element"),
        (CLEAN.replace("Ba", "No"), "No cannot be a cation"),
        (CLEAN.replace("Ba", "Ra"), "not trained on Ra"),
        (CLEAN.replace("LaFe", "LaQq"), "'Qq' is not an element"),
        (CLEAN.replace("budget", "budgit"), "unknown key 'budgit'. Did you mean 'budget'"),
        (
            CLEAN.replace("fractions", "fraction"),
            "sites.A: unknown key 'fraction'. Did you mean 'fractions'",
        ),
        (CLEAN + "engine: potentail", "Did you mean 'potential'"),
        (CLEAN + "engine: {model: sevenet-0}", "Did you mean 'sevennet-0'"),
        (CLEAN + "engine: {fmx: 1}", "Did you mean 'fmax'"),
        (CLEAN + "budget: 5", "duplicate key"),
        (CLEAN + "Budget: 5", "given twice"),
        (CLEAN.replace("budget: 4", "budget: 0"), "budget.calculations: should be greater"),
        (CLEAN.replace("budget: 4", "budget: true"), "budget.* cannot be true"),
        (CLEAN.replace("0.5]", "25]"), "25 is not a fraction between 0 and 1"),
        (CLEAN.replace("[0, 0.25, 0.5]", "[0,25, 0,5]"), "is 0,25 one number or two"),
        (CLEAN.replace("0.5]", "0.31]"), "does not fit"),
        (CLEAN.replace("0.5]", "0.12412345678901234567]"), "nearest that fits 200 atoms is 0.125"),
        (CLEAN + "cell: {atoms: 10}", "does not fit a cell of 10 atoms"),
        (CLEAN + "cell: {atoms: 2005}", "less than or equal to 2000"),
        (
            CLEAN + "screens: {t: [1.3, 1.4]}",
            "The space is empty: of its 9 compositions, 9 fail 't'",
        ),
        (CLEAN + "screens: {t: [1.1, 0.8]}", r"\[lowest, highest\]"),
        (CLEAN.replace("Ba]", "Ba"), "line 5: not valid YAML"),
        (CLEAN.replace("  A", "\tA"), "not tabs"),
        (CLEAN.replace("host: LaFeO3\n", ""), "host: this key is required"),
        ("", "has none"),
        (b"host: \xe9", "cannot read 'é'"),
        ("host: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (BOMB, "expands to over 1 MB"),
        ("a: &a [*a]", "expands to over 1 MB"),
        ("#" * 2**21, "over 1 MB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, content, cause):
    file = saved(tmp_path, content)
    with pytest.raises(InputError, match=cause):
        perovflow.run(file)
    assert list(tmp_path.iterdir()) == [file]


def test_the_command_line_gives_one_message_and_status_2(tmp_path):
    file = saved(tmp_path, CLEAN.replace("Ba", "Bx"))
    for arguments in (
        ["run", file],
        ["status", tmp_path],
        ["init", tmp_path / "new", "--host", "LaXxO3"],
        ["relax", "missing.cif"],
    ):
        done = command(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert list(tmp_path.iterdir()) == [file]


def test_init_writes_a_commented_campaign_and_never_overwrites_one(tmp_path):
    arguments = ["init", tmp_path, "--host", "LaFeO3", "--dope", "A=Sr,Ba", "--dope", "b=Co"]
    assert command(*arguments).returncode == 0
    text = (tmp_path / "campaign.yaml").read_text()
    sites = {"A": {"dopants": ["Ba", "Sr"]}, "B": {"dopants": ["Co"]}}
    assert load_campaign(tmp_path) == load_campaign({"host": "LaFeO3", "sites": sites})
    assert "# The force limit" in text and "fractions: [0, 0.25, 0.5, 0.75, 1]" in text
    assert "exists already" in command(*arguments).stderr
    assert "75 compositions" in command("check", tmp_path).stdout


def test_the_quickstart_searches_over_a_thousand_compositions():
    plan = perovflow.check(ROOT / "workflows" / "quickstart.yaml")
    assert plan.candidates > 1000 and plan.calculations == 30


@pytest.mark.parametrize(
    "engine", ["vasp", "gpaw", {"name": "vasp", "incar": {"LDAUU": {"Co": 4}}}]
)
def test_init_writes_every_engine_as_it_reads_back(tmp_path, engine):
    file = perovflow.init(tmp_path, "LaCoO3", engine=engine)
    assert load_campaign(file) == load_campaign({"host": "LaCoO3", "engine": engine})
