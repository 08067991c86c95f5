"""What may drive, and what becomes of a damaged bundle or cache."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest

from geocog.planners import selection
from geocog.runtime.bundle import Bundle
from geocog.safety import fitness
from geocog.safety.checks import Rules
from geocog.scene.errors import UnfitError
from support import NANO

VALIDATION = {"drives": ["held-out"], "metrics": {"l2_avg_m": 0.5}}


def with_record(bundle, folder, simulated=(False,), validation=VALIDATION):
    """The same weights, with another history."""
    shutil.copytree(bundle.path, folder)
    drive = {"name": "drive", "frames": 600, "first_ns": 0, "last_ns": 1}
    drives = [drive | {"simulated": each} for each in simulated]
    training = {"drives": drives, "steps": 9, "speed_range_mps": [0, 30], "labels": "rules"}
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest |= {"training": training, "validation": validation}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return str(folder)


def test_each_use_admits_what_it_should(bundle, tmp_path):
    def verdicts(name):
        found = []
        for use in ("offline", "shadow", "control"):
            try:
                found.append(",".join(fitness.admit(name, use)))
            except UnfitError:
                found.append(None)
        return found

    for name in (str(bundle.path), "constant-velocity"):
        assert verdicts(name) == ["untrained,unvalidated"] * 2 + [None]
    assert verdicts(with_record(bundle, tmp_path / "a", [True])) == ["simulator_only", None, None]
    assert verdicts(with_record(bundle, tmp_path / "b", validation=None)) == ["unvalidated"] * 2 + [
        None
    ]
    assert verdicts(with_record(bundle, tmp_path / "c", [True, False])) == [""] * 3


def test_the_budget_leaves_time_to_wait_and_to_replace_the_last_plan():
    assert fitness.latency_budget_ms(Rules()) == pytest.approx(300)
    assert fitness.latency_budget_ms(Rules(max_plan_age_s=1, hold_s=1)) == pytest.approx(400)
    assert fitness.too_slow(299, "eager", Rules(), []) is None


def test_a_refusal_lists_the_faster_back_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOCOG_CACHE", str(tmp_path))
    monkeypatch.setattr(selection.registry, "gpu_name", lambda: None)
    assert selection.faster_than("id", "onnx-fp32")[0] == "backend:=onnx-int8 (not timed yet)"
    for name, plan_ms in ("onnx-fp32", 500), ("onnx-int8", 210):
        (folder := selection._folders("id") / name).mkdir(parents=True)
        times = {"plan_ms": plan_ms, "reference_ms": 900}
        selection.Verdict(backend=name, distance=0, limit=1, file_sizes={}, **times).write(folder)
    said = fitness.too_slow(512, "onnx-fp32", Rules(), selection.faster_than("id", "onnx-fp32"))
    assert said.startswith("a plan takes 512 ms on onnx-fp32, and the guard leaves 300 ms")
    assert said.endswith("try backend:=onnx-int8 (210 ms), a smaller bundle, a faster computer")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["vehicle"], "no bundle is given"),
        (["geocot", "bundle:={simulated}"], "all 600 frames that it learnt from are simulated"),
        (["vehicle", "bundle:={fit}", "beside:={simulated}"], "must not run on a vehicle"),
        (["vehicle", "bundle:=constant-velocity", "control:=true"], "it is not trained"),
        (["geocot", "bundle:={fit}", "control:=true", "guard:=false"], "only the guard"),
        (["geocot", "bundle:={cut}"], "weights.safetensors is missing, cut short or altered"),
        (
            ["geocot", "bundle:={fit}", "control:=true", "backend:=onnx-fp32", "vehicle:={strict}"],
            "on onnx-fp32, and the guard leaves 1 ms (max_plan_age_s is 0.201, hold_s 1); try ",
        ),
    ],
)
def test_a_vehicle_launch_ends_with_the_reason(geocog, bundle, tmp_path, arguments, cause):
    pytest.importorskip("rclpy")
    from geocog.ros.processes import private_network

    files = {
        "fit": with_record(bundle, tmp_path / "fit"),
        "cut": with_record(bundle, tmp_path / "cut"),
        "simulated": with_record(bundle, tmp_path / "simulated", [True]),
        "strict": tmp_path / "strict.yaml",
    }
    os.truncate(tmp_path / "cut" / "weights.safetensors", 1000)
    files["strict"].write_text("/**: {ros__parameters: {rules: {max_plan_age_s: 0.201}}}")
    with private_network():
        status, _, errors = geocog("up", *(a.format(**files) for a in arguments), "view:=false")
    assert (status, cause in errors) == (2, True), errors


def test_only_control_feeds_the_controller_and_a_planner_beside_it_is_marked(bundle, tmp_path):
    pytest.importorskip("rclpy")
    from geocog.logs import wire
    from rig import rigged

    fit, lenient = (
        with_record(bundle, tmp_path / "fit"),
        {"rules.max_plan_age_s": 5, "rules.hold_s": 10},
    )
    arguments = {
        "bundle": fit,
        "backend": "onnx-fp32",
        "control": "true",
        "beside": "constant-velocity",
    }
    with rigged("vehicle", arguments, [NANO.camera], **lenient) as rig:
        fed, beside, marks = [], [], {"geocot_node": [], "beside_geocot_node": []}
        rig.listen("/trajectory", wire.TRAJECTORY, fed.append)
        rig.listen("/beside_guard_node/output/trajectory", wire.TRAJECTORY, beside.append)
        for node, heard in marks.items():
            rig.listen(f"/{node}/output/caveats", wire.CAVEATS, heard.append)
        rig.until(lambda: fed and beside and all(marks.values()), rig.step)
        assert (fed[-1].shadow, fed[-1].caveats) == (False, [])
        assert (beside[-1].shadow, beside[-1].caveats) == (True, ["untrained", "unvalidated"])
        assert [(m[-1].shadow, m[-1].codes) for m in marks.values()] == [
            (False, []),
            (True, ["untrained", "unvalidated"]),
        ]
        assert rig.node.count_publishers("/trajectory") == 1
        rig.publish("/trajectory", fed[-1])

        def warned():
            return "vehicle publishes on /trajectory too" in str(rig.statuses.get("guard_node"))

        rig.until(warned, rig.step)


def test_shadow_mode_takes_a_slow_planner_and_marks_its_plans(tmp_path, monkeypatch):
    pytest.importorskip("rclpy")
    from geocog.logs import wire
    from rig import rigged

    def slow(spec):
        return dataclasses.replace(spec, program="faulty_node") if spec.lifecycle else spec

    (tmp_path / "fault").write_text("slow")
    monkeypatch.setenv("GEOCOG_TEST_FAULT", str(tmp_path / "fault"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), os.pathsep)
    with rigged("geocot", {"bundle": "constant-velocity"}, [NANO.camera], slow) as rig:
        marks = []
        rig.listen("/geocot_node/output/caveats", wire.CAVEATS, marks.append)
        rig.until(lambda: marks, rig.step)
        assert (marks[-1].shadow, marks[-1].codes[-1], rig.newest.shadow) == (True, "slow", True)
        assert not [
            t
            for t, _ in rig.node.get_topic_names_and_types()
            if "control" in t or t == "/trajectory"
        ]


@pytest.mark.parametrize("damage", ["cut short", "zeroed", "stale"])
def test_a_damaged_or_stale_cache_is_not_trusted(bundle, tmp_path, monkeypatch, damage):
    """It is then built again, as a missing one is."""
    selection.verify(bundle, "onnx-fp32")
    shutil.copytree(Path(os.environ["GEOCOG_CACHE"], bundle.id), tmp_path / bundle.id)
    monkeypatch.setenv("GEOCOG_CACHE", str(tmp_path))
    engine = max(tmp_path.glob("*/*/onnx-fp32/*"), key=lambda path: path.stat().st_size)
    assert "onnx-fp32" in [verdict.backend for verdict in selection.built(bundle.id)]
    if damage == "stale":
        monkeypatch.setattr(selection, "_environment", lambda: "after-an-upgrade")
    else:
        engine.write_bytes(bytes(engine.stat().st_size if damage == "zeroed" else 100))
    assert "onnx-fp32" not in [verdict.backend for verdict in selection.built(bundle.id)]


def test_a_node_rebuilds_a_truncated_cache_and_plans(bundle, tmp_path, monkeypatch, geocog):
    pytest.importorskip("rclpy")
    from rig import rigged

    selection.verify(bundle, "onnx-fp32")
    shutil.copytree(Path(os.environ["GEOCOG_CACHE"], bundle.id), tmp_path / bundle.id)
    monkeypatch.setenv("GEOCOG_CACHE", str(tmp_path))
    engine = max(tmp_path.glob("*/*/onnx-fp32/*"), key=lambda path: path.stat().st_size)
    size = engine.stat().st_size
    os.truncate(engine, size // 2)
    with rigged(
        "geocot", {"bundle": str(bundle.path), "backend": "onnx-fp32"}, [NANO.camera]
    ) as rig:
        assert rig.step(planned=False).mode == "stopping"
        rig.until(lambda: rig.trajectories[-1].verdicts, rig.step)
    assert engine.stat().st_size == size
    _, said, _ = geocog(
        "build", "--bundle", Bundle.open(bundle.path).path, "--backend", "onnx-fp32"
    )
    assert (
        "passed its parity check" in said
        and "must not feed a controller: it is not trained" in said
    )
