"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score

from stacker.cli.commands import invoke

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Their Python needs the shell commands or the folders around it, so each has a test of its own.
WALKTHROUGH, KAGGLE = ROOT / "docs/walkthrough.md", ROOT / "docs/kaggle.md"


def code_blocks(page):
    """Each fenced block's language and text, in order."""
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def examples(page):
    """A page's Python blocks, as one script, if the first starts by importing."""
    blocks = [code for language, code in code_blocks(page) if language == "python"]
    return "\n".join(blocks) if blocks and blocks[0].startswith(("import ", "from ")) else None


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a line that starts with `python SCRIPT` or `stacker`, in this process and an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
        else:
            with pytest.raises(SystemExit) as end:
                invoke(arguments)
            assert (program, end.value.code) == ("stacker", 0), line

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page not in (WALKTHROUGH, KAGGLE)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, shell):
    if "import torch" in examples(page):
        pytest.importorskip("torch")
    shell("python recipes/demo_data.py experiments/demo_data")
    (script := tmp_path / "example.py").write_text(examples(page), encoding="utf-8")

    runpy.run_path(str(script), run_name="__main__")

    assert "submit(" not in examples(page) or list(tmp_path.glob("*.csv"))


def test_the_walkthrough_ends_in_two_good_submissions(shell):
    variables = {"__name__": "__main__"}
    for language, code in code_blocks(WALKTHROUGH):
        if language == "python":
            exec(code, variables)
        elif language == "sh":
            for line in code.splitlines():
                shell(line.replace("--budget 20s", "--budget 2s"))

    leaderboard = variables["comp"].leaderboard().set_index("name")
    assert leaderboard["public_score"].dropna().to_dict() == {"stack": 54.1}
    assert any(name.startswith("auto_") for name in variables["stack"].weights.index)
    first, second = (pd.read_csv(f"final_{n}.csv", index_col="id")["progression"] for n in (1, 2))
    answers = load_diabetes().target[first.index]
    assert min(r2_score(answers, first), r2_score(answers, second)) > 0.2
    assert not first.equals(second)


def test_a_second_kaggle_notebook_goes_on_from_the_archive_of_the_first(shell, tmp_path):
    first, second = (code for language, code in code_blocks(KAGGLE) if language == "python")
    shell("python recipes/demo_data.py kaggle/input/my-competition")
    variables = {"__name__": "__main__"}

    def run_notebook(code):
        (output := tmp_path / "kaggle/working").mkdir()
        exec(code.replace('"/', '"').replace('"8h"', '"1s"'), variables)
        return output

    output = run_notebook(first).rename(tmp_path / "kaggle/input/first-notebook")
    assert sorted(file.name for file in output.iterdir()) == ["submission.csv", "workspace.zip"]
    earlier = {candidate.name for candidate in variables["comp"].select(kind="model")}
    shutil.rmtree(tmp_path / "tmp")

    assert len(pd.read_csv(run_notebook(second) / "submission.csv")) == 111
    assert set(variables["comp"]["stack"].weights.index) == {*earlier, "linear"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_architecture_names_every_package_and_only_files_that_exist():
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text(encoding="utf-8")))

    assert not [path for path in named if not (ROOT / "stacker" / path).exists() and not (ROOT / path).exists()]
    assert {f"{file.parent.name}/" for file in ROOT.glob("stacker/*/__init__.py")} <= named
