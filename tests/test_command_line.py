import json

import numpy as np
import pytest

from geocog.bench.timing import race
from geocog.planners import load_planner
from geocog.sim.world import demonstration


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("inspect /nowhere", "does not exist"),
        ("inspect {empty}", "neither a ROS bag"),
        ("replay {bag}", "--bundle"),
        ("replay {bag} --bundle /nowhere", "no bundle folder"),
        ("replay {bag} --bundle {empty}", "no manifest.json"),
        ("replay {bag} --bundle {bundle} --topic front=/odometry", "cannot be front"),
        ("replay {bag} --bundle {bundle} --scene a", "no scenes"),
        ("build --bundle {bundle} --backend fast", "choose from"),
        ("up geocot bundel:=x", "no launch argument 'bundel'"),
        ("up geocot params:=/nowhere", "no parameter file"),
        ("train geocot-large --out {empty}", "geocot-small"),
        ("train geocot-small --out {empty}", "--data"),
        ("train geocot-small --out {empty} stages.0.epoch=1", "nearest valid one is 'epochs'"),
        ("train geocot-small --out {bundle} --data {bag}", "already exists"),
        ("replay {bag} --bundle {bundle} --trajectory text", "a wcog one is needed"),
        ("replay {bag} --bundle {bundle} --reasoning-period -1", "reasoning_period_s"),
        ("up wcog cameras:=back", "NAME=TOPIC"),
        ("import {empty} --release {empty} --out {empty}", "GeoCoTDrive repository"),
        ("bench --frames 0", "above zero"),
        ("bench --bundle geocot-nano --grammar text", "its own grammar"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(geocog, bag, bundle, tmp_path, arguments, cause):
    words = arguments.format(bag=bag, bundle=bundle.path, empty=tmp_path).split()
    status, out, errors = geocog(*words)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_inspect_describes_a_bundle(geocog, bundle):
    facts = json.loads(geocog("inspect", bundle.path, "--json")[1])
    assert (facts["id"], facts["planner"], facts["training"]) == (bundle.id, "geocot", None)


def test_bench_compares_the_same_answers(geocog, bag, bundle):
    command = "bench", bag, "--bundle", bundle.path, "--backend", "onnx-fp32", "--frames", 2
    rows = json.loads(geocog(*command, "--json")[1])
    assert [row["name"] for row in rows] == ["geocot", "geocot/no-draft"]
    for row in rows:
        assert (row["identical"], row["l2_m"]) == (2, row["baseline_l2_m"])
        assert row["speedup"] == row["baseline_ms"] / row["ms"]
        assert row["passes"] < row["baseline_passes"]
        assert 0 < row["floor_ms"] < row["p50_ms"] <= row["p99_ms"]
    assert min(rows[0]["startup_s"], rows[0]["peak_mib"]) > 0


def test_bench_has_random_weights_write_a_trained_models_answers(geocog, monkeypatch):
    raced = []
    monkeypatch.setattr("geocog.bench.geocot.race", lambda *a: raced.append(race(*a)) or raced[0])
    monkeypatch.setattr("geocog.bench.start_cost", lambda *_: {})
    options = "--size nano --planner geocot --grammar compact --backend eager --baseline-frames 1"
    table = geocog("bench", *options.split(), "--frames", 2)[1]
    assert "geocot/no-draft" in table
    assert "answers of geocot-nano" in table
    ((baseline,), ours), teacher = raced[0], load_planner("geocot-nano", "eager")
    driven = demonstration(7_000_005).observations(teacher.cameras)
    (seen,) = (frame for frame in driven if frame.stamp_ns == baseline.stamp_ns)
    assert "<level" in ours["geocot"][0].answer
    assert "<level" not in baseline.answer
    for plan in (baseline, ours["geocot"][0], ours["geocot/no-draft"][0]):
        np.testing.assert_allclose(plan.poses, teacher.plan(seen).poses, atol=0.02)


def test_bench_times_wcog_and_its_denoiser(geocog, wcog):
    command = "bench", "--bundle", wcog.path, "--backend", "onnx-fp32", "--frames", 2, "--json"
    whole, denoiser = json.loads(geocog(*command)[1])
    assert (whole["name"], denoiser["name"], whole["cameras"]) == ("wcog", "wcog/denoiser", 6)
    assert whole["shift_m"] < 1e-4
    assert denoiser["ms"] == whole["stage_ms"]["denoiser"]


def test_the_int8_floor_without_vnni_does_not_come_from_torchs_plain_loop(monkeypatch):
    from geocog.bench import floor

    monkeypatch.setattr("torch.cpu._is_vnni_supported", lambda: False)
    monkeypatch.setattr(floor, "_quickest_s", lambda work: 1.0)
    narrow, wide = (floor._rates.__wrapped__(False, kind)[0] for kind in ("int8", "fp32"))
    assert narrow == 4 * wide
