import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from stacker.core import StackerError
from stacker.leaderboard.history import add_submission
from stacker.tracking import serve_ui
from tests.browser import needs_chromium, open_page

SERVE = "import sys; from stacker import store, tracking; tracking.serve_ui(store.Workspace(sys.argv[1]), 0)"


@pytest.fixture
def ui(shop, tmp_path):
    """The server's process and the link it printed."""
    shop.add("lgb", 0.82, params={"num_leaves": 63})
    shop.add("knn", 0.71, family="KNN", params={"n_neighbors": 50}, study="near")
    shop.add("<i>xgb</i>", 0.83, family="XGBoost")
    shop.add("leak", 0.99, flags=["too good"])
    (file := tmp_path / "final.csv").write_text("id,y")
    add_submission(shop.store, shop.blend("mix", 0.85, {"lgb": 0.375, "<i>xgb</i>": 0.625}).key, file)
    with psutil.Popen([sys.executable, "-c", SERVE, shop.workspace.root], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.kill()


def test_a_port_in_use_is_a_users_mistake(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(StackerError, match="--port"):
        serve_ui(shop.workspace, taken.getsockname()[1])


@needs_chromium
def test_the_printed_link_leads_to_a_marked_list_that_survives_back_and_reload(ui):
    from playwright.sync_api import expect

    server, link = ui
    assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
    with open_page() as (page, requests, _):

        def row(name):
            return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))

        def expect_order(names):
            for position, name in enumerate(names):
                expect(row(name)).to_have_attribute("row-index", str(position), timeout=60_000)

        def expect_marks_and_scores():
            shown = {"mix": ["★ recommended", "0.85", "final.csv"], "leak": ["flagged", "0.99"], "knn": ["best trial"]}
            for name, cells in (shown | {"near (study)": ["best: knn"]}).items():
                index = row(name).get_attribute("row-index")
                for text in cells:
                    expect(page.locator(f"[row-index='{index}']").get_by_text(text, exact=True)).to_be_in_viewport()

        page.goto(link)
        expect_order(["leak", "mix", "<i>xgb</i>", "lgb"])
        expect_marks_and_scores()
        expect(page.locator("[data-assistant-ui]:visible")).to_have_count(0)

        for name in ("lgb", "knn"):
            row(name).get_by_role("checkbox").first.click()
        page.get_by_role("button", name="Compare").click()
        page.get_by_role("row", name=re.compile("family (KNN LightGBM|LightGBM KNN)")).wait_for()

        page.go_back()
        expect_marks_and_scores()
        page.reload()
        expect_order(["leak", "mix", "<i>xgb</i>", "lgb"])
        expect_marks_and_scores()
        page.get_by_role("columnheader", name="cv_score").last.click()
        expect(row("leak")).to_have_attribute("row-index", "5", timeout=60_000)

        page.get_by_role("link", name="mix").click()
        page.get_by_text("weight/lgb").wait_for()
        page.get_by_role("link", name="<i>xgb</i>").wait_for()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("weights.html").click()
        page.frame_locator("iframe").get_by_role("row", name="<i>xgb</i> 0.625").wait_for()
    assert {urlsplit(url.removeprefix("blob:")).hostname for url in requests} == {"127.0.0.1"}
