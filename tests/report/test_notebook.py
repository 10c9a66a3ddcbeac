import subprocess
import sys

import matplotlib
import pytest
from matplotlib.figure import Figure

from stacker import blends, report
from stacker.core import StackerError


@pytest.fixture
def made(scene):
    made = scene(name="<u>churn</u>")
    made.add("<b>one</b>", params={"<i>": "<i>"}, importance={"<u>age</u>": 1.0})
    made.add("$two^$")
    made.add("broken", error="ValueError: <b>")
    made.blend("mix", blends.Linear())
    made.blend("trees", blends.Algebraic("max"))
    return made


def test_a_plot_is_one_call_that_shows_itself_and_changes_no_setting(made):
    settings = dict(matplotlib.rcParams.copy())
    figure = report.plot("weights", *made.arguments, candidate="mix")
    weights = made.store.entries()["mix"][1].weights
    assert isinstance(figure, Figure) and figure._repr_png_().startswith(b"\x89PNG")
    assert sorted(bar.get_width() for bar in figure.axes[0].patches) == sorted(row[0] for row in weights["values"])
    assert dict(matplotlib.rcParams.copy()) == settings


@pytest.mark.parametrize(
    ("name", "candidate", "message"),
    [
        ("wieghts", None, "Did you mean 'weights'"),
        ("weights", "mixx", "Did you mean 'mix'"),
        ("weights", "trees", "no blend with weights"),
        ("residuals", None, "Plot 'calibration'"),
        ("public", None, "public score"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(made, name, candidate, message):
    with pytest.raises(StackerError, match=message):
        report.plot(name, *made.arguments, candidate=candidate)


def test_snippets_keep_users_text_as_text(made):
    shown = {
        name: report.candidate_html(name, record, made.store) for name, (_, record) in made.store.entries().items()
    }
    board = report.competition_html(*made.arguments[1:])
    assert "&lt;b&gt;one&lt;/b&gt;" in board and "recommended" in board
    assert "&lt;b&gt;one&lt;/b&gt;" in shown["mix"] and "&lt;u&gt;age" in shown["<b>one</b>"]
    assert "ValueError: &lt;b&gt;" in shown["broken"]
    assert not any(tag in board + "".join(shown.values()) for tag in ("<i>", "<u>", "<b>one"))


def test_snippets_load_no_plotting_library():
    text = "import sys; from stacker.report import competition_html; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", text], text=True) == "set()\n"
