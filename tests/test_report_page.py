"""The report of an hour-long drive, in a real browser."""

import csv
import json
import shutil

import pytest

from bags import write_bag
from geocog.cli import main
from support import street

FRAMES = 720


@pytest.fixture(scope="module")
def out(tmp_path_factory, bundle):
    """One frame every five seconds, to keep the test short."""
    folder = tmp_path_factory.mktemp("hour")
    bag = write_bag(folder / "hour", street(FRAMES, period_s=5))
    command = "replay", bag, "--bundle", "constant-velocity", "--against", "constant-velocity"
    assert main(list(map(str, [*command, "--out", folder / "out"]))) == 0
    return folder / "out"


def test_every_frame_of_a_long_bag_is_in_one_scene(out):
    report = json.loads((out / "report.json").read_bytes())
    with (out / "scenes.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), sum(int(row["frames"]) for row in rows)) == (60, FRAMES)
    assert report["protocols"]["driven"]["metrics"]["l2_m"]["difference"] == {
        "mean": 0,
        "interval": [0, 0],
    }


def test_the_page_works_in_a_browser(out):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page, errors, requests = (
            playwright.chromium.launch(executable_path=browser).new_page(),
            [],
            [],
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (out / "report.html").as_uri())
        shown = page.locator(".frame:visible")
        assert 100 <= page.locator(".frame").count() <= 130
        assert shown.get_attribute("id") == "frame0"
        assert shown.locator("polyline.rival").count() == 2

        worst = page.locator("#worst button").nth(3)
        assert worst.locator("image").count() == 1
        worst.click()
        assert shown.get_attribute("id") == worst.get_attribute("data-frame")
        page.click("#play")
        page.wait_for_selector(f"#{worst.get_attribute('data-frame')}", state="hidden")
        assert page.locator("#scenes tr").count() == 61
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [address]
