import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stacker import Competition, Folds, blends, metrics, models, report
from stacker.core import StackerError
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.browser import needs_chromium, open_page
from tests.samples import frames, problem_of

AWKWARD = ["<script>oops()</script>", "$\\frac{ $5 & {{ 7 }}", "_東京", "long " * 39 + "name"]
FULL = {"leaderboard", "time", "stack", "weights", "meta_weights", "contribution", "correlation", "ambiguity", "drift"}
FULL |= {"importance"}

# The page's width, the smallest text in a plot, where the leaderboard's scores end, the cards' lightness, and how
# far from that the faintest text is.
READABILITY = """() => {
    const lightness = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
    const all = (selector) => [...document.querySelectorAll(selector)], style = getComputedStyle;
    const card = lightness(style(all("section")[0]).backgroundColor), texts = all("svg text");
    const colours = [...texts.map((text) => style(text).fill), ...all("p, td, th").map((each) => style(each).color)];
    const zoom = (text) => text.ownerSVGElement.getScreenCTM().a;
    return {
        width: document.documentElement.scrollWidth,
        smallest: Math.min(...texts.map((text) => parseFloat(style(text).fontSize) * zoom(text))),
        scores_end: Math.max(...all("#table td.number").map((cell) => cell.getBoundingClientRect().right)),
        card,
        faintest: Math.min(...colours.map((colour) => Math.abs(lightness(colour) - card))),
    };
}"""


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
    assert plots_in(written(made, tmp_path)) == FULL | {"calibration", "confusion", "public"}

    with open_page() as (page, requests, errors):
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert (requests, errors) == ([address], [])
        assert page.locator("h1").inner_text() == "<i>churn</i>"
        assert page.locator(".pick").inner_text() == next(r["name"] for r in made.arguments[2] if r["recommended"])
        assert page.locator("#table tbody tr").count() == 200 and page.locator("script, td b").count() == 0
        for name in AWKWARD[:3]:
            assert name in page.locator("#table").inner_text() and name in page.locator("#meta_weights").text_content()
        assert page.evaluate("document.body.scrollWidth <= innerWidth && document.body.scrollHeight < 7000")

        page.set_viewport_size({"width": 390, "height": 800})
        for scheme, is_dark in {"light": False, "dark": True}.items():
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate(READABILITY)
            assert found["width"] <= 390 and found["smallest"] >= 8.5 and found["scores_end"] <= 390
            assert (found["card"] < 0.2) == is_dark and found["faintest"] > 0.25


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
    assert plots_in(page) == FULL | (
        {"residuals"} if made.data.target.task.is_regression else {"calibration", "confusion"}
    )
    assert not re.search(r"\bnan\b", page)


def test_the_report_names_a_planted_segment_and_ranks_planted_columns(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["useless", "strong", "weak"])
    rows["shop"] = rng.choice(["north", "south", "east", "<west>"], 1500)
    rows["y"] = 3 * rows["strong"] + rows["weak"] + rng.normal(0, np.where(rows["shop"] == "<west>", 2, 0.3))
    rows.loc[77, "y"] += 12
    comp = Competition(rows, target="y", folds=3, workspace=Workspace.in_memory(), jobs=thread_workers(1))
    model = comp.train(models.Linear(), name="linear")

    page = comp.report(tmp_path / "report.html").read_text(encoding="utf-8")

    sections = dict(re.findall(r'(?s)<section id="(\w+)">(.*?)</section>', page))
    assert re.findall(r'<td class="text">(.*?)<', sections["segments"]) == ["shop = &lt;west&gt;"]
    assert re.findall(r">(strong|weak|useless)<", sections["importance"]) == ["strong", "weak", "useless"]
    assert re.search(r"<td>(\d+)</td>", sections["rows"])[1] == "77"
    for advice in ("rows where shop = &lt;west&gt;", "Build features from strong, weak,", "Try dropping .*useless"):
        assert re.search(advice, sections["next"])
    own = model.importance()["importance"]
    assert [bar.get_width() for bar in comp.plot("importance").axes[0].patches] == own.tolist()


def test_every_gated_and_fwls_blend_gets_its_curves_and_a_replaced_one_keeps_its_public_score(scene, tmp_path):
    made = scene("regression")
    made.add("a")
    made.add("b")
    old = made.blend("fwls", blends.FWLS(meta=["a"]))
    made.publish({"fwls": 0.123456})
    made.blend("fwls", blends.FWLS(meta=["tenure"]))
    made.blend("gated", blends.Gated(meta=["tenure"]))

    page = written(made, tmp_path)

    assert sorted(re.findall(r"Weights in (\w+);", page)) == ["fwls", "gated"] and "The second finalist" in page
    assert len(re.findall(rf"(?s)fwls@{old.key[:6]}</td>.*?0\.123456", page)) == 2
    for name in ("fwls", "gated"):
        line = report.plot("meta_weights", *made.arguments, name).axes[0].lines[0]
        assert list(line.get_xdata()) == list(range(12))


def test_a_lone_model_without_test_rows_says_why_plots_are_missing(scene, tmp_path):
    made = scene(posed=problem_of(frames()[0], None, target="y"))
    with pytest.raises(StackerError, match="no finished candidate"):
        written(made, tmp_path)
    made.add("only")
    page = written(made, tmp_path)
    assert plots_in(page) == {"leaderboard", "time", "calibration", "confusion", "importance"}
    assert "There is no blend yet" in page and "no test rows" in page


def test_the_users_own_metric_is_never_called(scene, tmp_path):
    made = scene("regression")
    made.add("a")
    made.add("b")
    made.data = replace(made.data, metric=metrics.custom(lambda y, p: 1 / 0, greater_is_better=False, name="own"))
    assert "contribution" in plots_in(written(made, tmp_path))
