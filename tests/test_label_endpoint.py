"""Labelling by a model, against a server that misbehaves and against a real one."""

import base64
import contextlib
import email.utils
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import simplejpeg

from geocog.logs.sources import open_drive
from geocog_training.labels.endpoint import Endpoint, Limits
from geocog_training.labels.errors import EndpointError
from geocog_training.labels.run import Job, label_drives
from geocog_training.labels.store import Labels, Store
from labelled import CAMERA, Street

KEY = "sk-very-secret"
REGIONS = {"regions": [{"category": "road-boundary", "box": [100, 500, 400, 1000]}]}
STEPS = dict.fromkeys(("scene", "critical_objects", "game", "payoff", "responses"), "a\nb")
ONE = Job(kinds=["grounding"], period_s=60)


def said(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return 200, {}, json.dumps({"choices": [{"message": {"content": text}}]})


def valid(body):
    return said(STEPS if "Stackelberg" in json.dumps(body) else REGIONS)


class Handler(BaseHTTPRequestHandler):
    """Plays its server's `script`, and then `usual`. An item is a status, headers and text, None to
    hang up, or a function from the request to either.
    """

    def log_message(self, *_):
        pass

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append((time.monotonic(), self.path, self.headers, body))
            reply = server.script.pop(0) if server.script else server.usual
        if (reply := reply(body) if callable(reply) else reply) is None:
            return
        status, headers, text = reply
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for piece in [text] if isinstance(text, str) else text:
                self.wfile.write(piece.encode())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("GEOCOG_API_KEY", KEY + "\r\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.lock, server.requests, server.script, server.usual = threading.Lock(), [], [], valid
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def label(server, tmp_path):
    def run(job=ONE, **limits):
        limits = Limits(**{"backoff_s": 0.001} | limits)
        endpoint = Endpoint(server.url, "vlm", "GEOCOG_API_KEY", limits)
        return label_drives([Street()], Store(tmp_path), job, endpoint)

    return run


def test_a_drive_without_boxes_is_labelled_once(server, label, tmp_path):
    label(Job())
    labels = Labels.open(tmp_path)
    (region,) = labels.regions("street", 0, CAMERA)
    assert region.category == "road-boundary" and region.box == pytest.approx((0.1, 0.5, 0.4, 1))
    reasoning = labels.reasoning("street", 0)
    assert (reasoning.game, reasoning.action) == ("a b", "keep speed, keep lane")
    assert labels.methods == [
        "game-cot: model-labelled (vlm)",
        "grounding: model-labelled (vlm)",
        "trajectory-vqa: rule-labelled (driven path 1)",
    ]
    _, path, headers, body = next(r for r in server.requests if "Stackelberg" in json.dumps(r[3]))
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    image, text = body["messages"][0]["content"]
    assert "keep speed, keep lane" in text["text"] and "10.0 m/s" in text["text"]
    pixels = simplejpeg.decode_jpeg(base64.b64decode(image["image_url"]["url"].partition(",")[2]))
    assert pixels.shape == (384, 768, 3) and np.median(pixels) == pytest.approx(99, abs=1)
    assert (label(Job()).kept, len(server.requests)) == (27, 18)


def drip():
    for _ in range(100):
        time.sleep(0.05)
        yield " "


@pytest.mark.parametrize(
    "fault",
    [
        None,
        (500, {}, "oops"),
        (429, {"Retry-After": "soon"}, ""),
        (200, {}, "<html>a proxy's page</html>"),
        (200, {}, '{"choices": []}'),
        (200, {"Content-Length": "999"}, '{"cho'),
        (200, {"Content-Encoding": "gzip"}, "not gzip"),
        lambda _: (200, {}, "x" * 2_000_000),
        lambda _: (200, {}, drip()),
        lambda _: time.sleep(1),
        said(None),
        said("I cannot help with that. \ud83d"),
        said('{"regions": [{"category": "road-boundary", "box": [1, 2'),
        said({"regions": [{"category": "car", "box": [1, 2, 3, 4]}]}),
        said({"regions": [{"category": "road-boundary", "box": [5, 2, 3, 4]}]}),
        said({"regions": [{"category": "road-boundary", "box": [1, 2, 3, 4000]}]}),
        said({"regions": [{"category": "road-boundary", "box": [0.1, 0.2, 0.3, 0.4]}]}),
        said({"regions": REGIONS["regions"] * 4}),
    ],
    ids=lambda _: "",
)
def test_a_fault_is_retried(server, label, tmp_path, fault):
    server.script = [fault]
    assert not label(timeout_s=0.5).failures
    assert len(server.requests) == 2
    assert len(Labels.open(tmp_path).regions("street", 0, CAMERA)) == 1


def test_json_is_found_among_prose_and_thoughts(server, label):
    server.script = [said(f"<think>{{hm}}</think>Sure:\n```json\n{json.dumps(REGIONS)}\n```{{")]
    assert not label().failures and len(server.requests) == 1


def test_invalid_answers_are_explained_and_not_bought_again(server, label):
    server.script = [said({"region": []})] * 2
    assert "nearest valid one is 'regions'" in label(retries=1).failures[0]
    assert "unknown key" in server.requests[1][3]["messages"][2]["content"]
    assert "--retry-failed" in label().lines()[0] and len(server.requests) == 2
    assert label(Job(["grounding"], 60, retry_failed=True)).written.total() == 1


def test_an_option_that_the_server_refuses_is_dropped_for_good(server, label):
    def choosy(body):
        if "max_tokens" in body:
            return 400, {}, "max_tokens is unsupported"
        return (422, {}, "no") if "response_format" in body else valid(body)

    server.usual = choosy
    assert label(Job(["grounding"]), concurrency=1).written.total() == 9
    assert len(server.requests) == 11 and "temperature" in server.requests[-1][3]


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_obeyed(server, label, dated):
    def limited(_):
        date = email.utils.formatdate(time.time() + 1.4, usegmt=True)
        return 429, {"Retry-After": date if dated else "0.3"}, ""

    server.script = [limited]
    label()
    assert server.requests[1][0] - server.requests[0][0] >= 0.3


def test_concurrency_and_rate_are_bounded(server, label):
    running, counts, together = [], [], threading.Barrier(3)

    def slow(body):
        running.append(1)
        together.wait(5)
        time.sleep(0.05)
        counts.append(len(running))
        running.pop()
        return valid(body)

    server.usual = slow
    label(Job(["grounding"]), concurrency=3)
    assert max(counts) == 3
    server.usual, start_s = valid, time.monotonic()
    label(Job(["game-cot"]), concurrency=9, requests_per_minute=1200)
    assert all(at_s - start_s >= 0.05 * i for i, (at_s, *_) in enumerate(server.requests[9:]))


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((401, {}, f"bad key {KEY}"), r"bad key \[key\]; put a valid key in GEOCOG_API_KEY", 1),
        ((404, {}, "no such model"), "check --endpoint", 1),
        ((307, {"Location": "/elsewhere"}, ""), "redirects are not followed", 1),
        ((429, {"Retry-After": "86400"}, ""), "asks for 86400 s", 1),
        ((503, {}, "down"), "10 failures in a row", 10),
    ],
)
def test_a_hopeless_run_stops_and_keeps_what_it_has(server, label, reply, cause, requests):
    server.script, server.usual = [valid], reply
    with pytest.raises(EndpointError, match=cause):
        label(Job(["grounding", "game-cot"]), concurrency=1, retries=0)
    assert len(server.requests) == 1 + requests
    server.usual = valid
    assert label(Job(["grounding", "game-cot"])).written.total() == 17


def test_a_server_that_has_gone_is_named(server, label):
    server.shutdown()
    server.server_close()
    with pytest.raises(EndpointError, match="no answer from http://127"):
        label()


def test_the_key_is_never_shown_or_stored(server, geocog, bag, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    server.script = [said({KEY: 1}), said(STEPS | {"scene": KEY}), (400, {}, KEY), (400, {}, KEY)]
    how = "--endpoint", server.url, "--model", "vlm", "--retries", 0, "--concurrency", 1
    status, *shown = geocog("label", bag, "--out", tmp_path, *how)
    assert status == 0 and "2 failed" in shown[1]
    shown += geocog("label", bag, "--out", tmp_path, *how, "--key-variable", KEY)[1:]
    monkeypatch.setenv("GEOCOG_API_KEY", KEY + "\nmore")
    shown += geocog("label", bag, "--out", tmp_path, *how)[1:]
    stored = "".join(file.read_text() for file in tmp_path.iterdir())
    assert stored.count("[key]") == 2 and KEY not in "".join([*shown, stored, caplog.text])


@pytest.mark.parametrize(("how_ended", "status", "lost"), [("SIGKILL", -9, 1), ("SIGTERM", 130, 0)])
def test_an_ended_run_resumes(server, geocog, bag, tmp_path, how_ended, status, lost):
    def end(body):
        process.send_signal(signal.Signals[how_ended])
        time.sleep(0.2)
        return valid(body)

    how = "label", bag, "--out", tmp_path, "--endpoint", server.url, "--model", "vlm"
    server.script = [valid] * 5 + [end]
    process = subprocess.Popen([sys.executable, "-m", "geocog", *how, "--concurrency", "1"])
    assert process.wait(30) == status
    assert geocog(*how)[0] == 0
    bought = [label for label in Store(tmp_path).labels if label.key.made_by.method == "model"]
    assert (len(bought), len(server.requests)) == (12, 12 + lost)


def test_a_real_server_answers_and_is_not_asked_twice(data, tmp_path):
    """A small model may answer invalidly; then that must be on record."""
    if not (url := os.environ.get("GEOCOG_TEST_ENDPOINT")):
        pytest.skip("needs a VLM server: set GEOCOG_TEST_ENDPOINT to its URL")
    model = os.environ.get("GEOCOG_TEST_MODEL", "HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    drive, store = open_drive(data / "kitti-0001"), Store(tmp_path)
    job, limits = Job(["grounding", "game-cot"], 60), Limits(1, retries=1, timeout_s=600)
    first = label_drives([drive], store, job, Endpoint(url, model, "GEOCOG_API_KEY", limits))
    answered = sorted(record.key.kind for record in (*store.labels, *store.misses))
    assert answered == ["game-cot", "grounding"], first.failures
    assert all(miss.cause.startswith("the answer") for miss in store.misses)
    again = label_drives([drive], store, job, Endpoint(url, model, "GEOCOG_API_KEY", limits))
    assert not again.written and not again.failures
