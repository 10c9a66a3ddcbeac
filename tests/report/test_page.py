import re
from dataclasses import replace

import pytest

from stacker import Folds, blends, metrics, report
from stacker.core import StackerError
from tests.browser import needs_chromium, open_page
from tests.samples import frames, problem_of

AWKWARD = ["<script>oops()</script>", "$\\frac{ $5 & {{ 7 }}", "_東京", "long " * 39 + "name"]
FULL = {"leaderboard", "time", "stack", "weights", "meta_weights", "contribution", "correlation", "ambiguity", "drift"}


def written(made, tmp_path):
    return report.write_report(*made.arguments, tmp_path / "report.html").read_text(encoding="utf-8")


def plots_in(page):
    return set(re.findall(r'<section id="(\w+)">', page)) & set(report.PLOTS)


@needs_chromium
def test_200_awkwardly_named_candidates_open_with_no_error_request_or_overflow(scene, tmp_path):
    made = scene(name="<i>churn</i>", metric="auc")
    for name in AWKWARD:
        made.add(name, 0.3)
    for i in range(193):
        made.add(f"m{i}", 1 + i / 100, f"Family{i % 11}")
    made.add("broken", error="ValueError: <b>no</b>")
    made.blend("linear", blends.Linear())
    made.blend("fwls", blends.FWLS(meta=["a", "city"]), [*AWKWARD, "linear"])
    made.publish(dict.fromkeys(AWKWARD, 0.8) | {"m0": 0.7})
    assert plots_in(written(made, tmp_path)) == FULL | {"calibration", "public"}

    with open_page() as (page, requests, errors):
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert (requests, errors) == ([address], [])
        assert page.locator("h1").inner_text() == "<i>churn</i>"
        assert page.locator(".pick").inner_text() == next(r["name"] for r in made.arguments[2] if r["recommended"])
        assert page.locator("tbody tr").count() == 200 and page.locator("script, td b").count() == 0
        for name in AWKWARD[:3]:
            assert name in page.locator("#table").inner_text() and name in page.locator("#meta_weights").text_content()
        assert page.evaluate("document.body.scrollWidth <= innerWidth && document.body.scrollHeight < 5000")


@pytest.mark.parametrize(
    ("kind", "keywords", "spec"),
    [
        ("multiclass", {"metric": "map@2", "folds": Folds(3, group="tenure")}, blends.Gated(meta=["a"])),
        ("regression", {"metric": "rmsle", "folds": Folds(3, time="id")}, blends.FWLS(meta=["a"])),
        ("multitarget", {"weight": 1 + frames()[0]["tenure"].to_numpy()}, blends.FWLS(meta=["a"])),
        ("multilabel", {"metric": "auc", "folds": Folds.holdout(0.4)}, blends.Gated(meta=["a"])),
    ],
)
def test_every_task_and_kind_of_fold_gets_every_plot(scene, tmp_path, kind, keywords, spec):
    made = scene(kind, **keywords)
    for name in "abc":
        made.add(f"model {name}")
    made.blend("mix", spec)
    page = written(made, tmp_path)
    assert plots_in(page) == FULL | {"residuals" if made.data.target.task.is_regression else "calibration"}
    assert not re.search(r"\bnan\b", page)


def test_a_lone_model_without_test_rows_says_why_plots_are_missing(scene, tmp_path):
    made = scene(posed=problem_of(frames()[0], None, target="y"))
    with pytest.raises(StackerError, match="no finished candidate"):
        written(made, tmp_path)
    made.add("only")
    page = written(made, tmp_path)
    assert plots_in(page) == {"leaderboard", "time", "calibration"}
    assert "There is no blend yet" in page and "no test rows" in page


def test_the_users_own_metric_is_never_called(scene, tmp_path):
    made = scene("regression")
    made.add("a")
    made.add("b")
    made.data = replace(made.data, metric=metrics.custom(lambda y, p: 1 / 0, greater_is_better=False, name="own"))
    assert "contribution" in plots_in(written(made, tmp_path))
