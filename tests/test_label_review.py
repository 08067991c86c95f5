"""The review page, in a real browser, and its server."""

import gzip
import json
import shutil
import subprocess
import sys
import threading

import httpx2
import pytest

from dataset_files import write_navsim
from geocog_training.labels.errors import LabelError
from geocog_training.labels.review import Desk, ReviewServer
from geocog_training.labels.run import Job, label_drives
from geocog_training.labels.store import Labels, Store
from labelled import CAMERA, Street

MARKUP = "</textarea><b id=bold>bold</b>"


@pytest.fixture
def server(tmp_path):
    drive, store = Street([("car", 14, 0, 10, 0)]), Store(tmp_path)
    label_drives([drive], store, Job())
    text = store.labels.path.read_text().replace("1 near", MARKUP).replace("geometry 1", MARKUP)
    store.labels.path.write_text(text)
    with ReviewServer(Desk(store, {"street"}, lambda _: drive)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_its_own_page_can_review(server, tmp_path):
    address, verdict = server.url + "frames/0/game-cot", {"verdict": "rejected"}
    assert server.server_address[0] == "127.0.0.1"
    with httpx2.Client(trust_env=False) as client:
        refused = [
            client.post(address.replace(server.secret, "guess"), json=verdict),
            client.post(address, json=verdict, headers={"Origin": "http://example.invalid"}),
            client.post(address, json=verdict, headers={"Host": "example.invalid"}),
            client.post(address, content='{"verdict": "rejected"}'),
            client.post(address, json={"verdict": "corrected"}),
            client.post(address, json=[]),
            client.post(server.url + "frames/99/game-cot", json=verdict),
            client.get(server.url + "labels.jsonl"),
        ]
        assert [r.status_code for r in refused] == [403] * 3 + [400] * 3 + [404] * 2
        assert not list(Store(tmp_path).reviews)
        assert client.post(address, json=verdict).is_success
    assert Labels.open(tmp_path).rejected("street", 0, "game-cot")


def test_the_wrong_drive_or_a_busy_port_is_explained(server, tmp_path):
    with pytest.raises(LabelError, match=r"no labels of this drive.*street"):
        Desk(Store(tmp_path), {"other"}, Street)
    with pytest.raises(LabelError, match="another --port"):
        ReviewServer(server.desk, server.server_port)


def test_a_person_accepts_corrects_and_rejects(server, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    (car,) = Labels.open(tmp_path).regions("street", 0, CAMERA)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(10_000)
        page.goto(server.url)
        assert MARKUP in page.input_value("[name=scene]") and MARKUP in page.inner_text("h2")
        assert page.locator("#bold").count() == 0
        assert page.evaluate("document.images[0].decode().then(() => document.images[0].width)")
        view = page.locator("#boxes").bounding_box()

        def drag(x, y, by_x, by_y):
            page.mouse.move(x, y)
            page.mouse.down()
            page.mouse.move(x + by_x * view["width"], y + by_y * view["height"], steps=2)
            page.mouse.up()

        def judge(kind, button, verdict):
            page.click(f"#{kind} >> text={button}")
            page.wait_for_selector(f"#{kind}[data-verdict={verdict}]")

        for handle in "span", "i":
            place = page.locator(f".box {handle}").bounding_box()
            drag(place["x"] + 6, place["y"] + 6, 0.1, 0.1)
        drag(view["x"] + 0.1 * view["width"], view["y"] + 0.2 * view["height"], 0.2, 0.3)
        page.locator("[name=category]").nth(1).select_option("conflict-area")
        page.locator("[name=x1]").nth(1).fill("0.9")
        page.click("text=Save correction")
        page.wait_for_selector("#message:has-text('x1 < x2')")
        page.locator("[name=x1]").nth(1).fill("0.15")
        judge("grounding", "Save correction", "corrected")
        judge("grounding", "Accept", "corrected")
        page.fill("[name=scene]", "a wet road")
        page.select_option("[name=action]", "slow down, keep lane")
        judge("game-cot", "Save correction", "corrected")
        judge("trajectory-vqa", "Reject", "rejected")
        page.keyboard.press("ArrowRight")
        page.wait_for_url("**#2")
        page.keyboard.press("a")
        page.wait_for_url("**#3")
        page.reload()
        page.wait_for_selector("text=2 of 9 frames reviewed")
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert not errors
    labels = Labels.open(tmp_path)
    moved, drawn = labels.regions("street", 0, CAMERA)
    shifts = zip(car.box, (0.1, 0.1, 0.2, 0.2), strict=True)
    assert moved.box == pytest.approx([corner + by for corner, by in shifts], abs=0.015)
    assert drawn.category == "conflict-area"
    assert drawn.box == pytest.approx((0.15, 0.2, 0.3, 0.5), abs=0.005)
    reasoning = labels.reasoning("street", 0)
    assert (reasoning.scene, reasoning.action) == ("a wet road", "slow down, keep lane")
    assert labels.conversations("street", 0) == []
    assert [review.verdict for review in Store(tmp_path).reviews][3:] == ["accepted"] * 3


def test_the_command_serves_a_navsim_scene_with_its_map(geocog, data, tmp_path):
    vectors = json.loads(gzip.decompress((data / "navsim-vectors" / "navsim.json.gz").read_bytes()))
    how = "label", write_navsim(tmp_path, vectors, vectors["scenes"][:1]), "--out", tmp_path / "out"
    assert geocog(*how)[0] == 0
    command = sys.executable, "-m", "geocog", *how, "--review"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[2]
            frame, image = (httpx2.get(url + p, trust_env=False) for p in ("frames/0", "images/0"))
        finally:
            process.terminate()
    assert "road-boundary" in frame.text and image.content.startswith(b"\xff\xd8")
