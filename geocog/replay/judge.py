"""Scores one frame under every protocol that its drive allows."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from geocog.logs.derived import regions_of
from geocog.logs.drive import Drive
from geocog.logs.navsim import submission
from geocog.logs.nuscenes import maps
from geocog.logs.nuscenes.drive import NuScenesDrive
from geocog.metrics import nuscenes_planning, perception
from geocog.metrics.displacement import l2_m
from geocog.models.geocot.config import GeoCotConfig
from geocog.models.wcog.actions import action_of
from geocog.models.wcog.config import WCogConfig
from geocog.planners.constant_velocity import straight_on
from geocog.replay.rows import Row
from geocog.scene.errors import DriveError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.poses import Floats, coast, relative
from geocog.scene.traffic import TrafficScene

PLANNER, HUMAN = "planner", "human"
_VEHICLES, _CLOSE_M = ("car", "truck", "bus"), 30.0

Candidates = dict[str, Plan]


def _listed(values: Iterable[float]) -> list[float | None]:
    return [None if math.isnan(value) else float(value) for value in values]


def _candidates(drive: Drive, times_s: Floats, stamp_ns: int, plan: Plan | None) -> Candidates:
    """A frame without a plan counts as standing still, so that failing cannot help."""
    newest = max(int(np.searchsorted(drive.track.stamps_ns, stamp_ns, "right")) - 1, 0)
    ego = drive.track[newest]
    paths = {
        PLANNER: plan.poses if plan else np.zeros((len(times_s), 3)),
        "constant_velocity": straight_on(ego, times_s),
        "constant_turn": coast(ego.velocity_mps, ego.yaw_rate_rps, times_s),
        HUMAN: drive.track.future(stamp_ns, times_s)[0],
    }
    return {name: Plan(ego, times_s, poses) for name, poses in paths.items()}


def _nuscenes(row: Row, drive: NuScenesDrive, plans: Candidates) -> None:
    times_s, now = nuscenes_planning.TIMES_S, drive.keyframe(row["stamp_ns"])
    if now is None or not drive.labelled or plans[PLANNER].times_s[-1] < times_s[-1]:
        return
    pose, *_ = poses = drive.keyframe_poses[now : now + 1 + len(times_s)]
    driven, road = relative(pose, poses[1:]), drive.expansion_file.exists()
    rasters = (
        ((found := maps.expansion(drive.expansion_file)).drivable(pose), found.boundary(pose))
        if road
        else ()
    )
    labels, *later = (drive.labels(now + step, now) for step in range(len(poses)))
    sample = nuscenes_planning.Sample(
        drive.lidar_m, drive.lidar_path(now, len(driven)), labels, later, *rasters
    )
    for name, plan in plans.items():
        planned = driven if name == HUMAN else plan.at(times_s)
        row["scores"][name] |= sample.score(None if name == HUMAN else planned)
        if drive.mask_file.exists() and len(driven) == len(times_s):
            off = np.maximum.accumulate(~maps.on_mask(drive.mask_file, pose, planned[:, :2]))
            row["scores"][name]["map-mask/off_road_pct"] = _listed(100.0 * off[1::2])


def _navsim(row: Row, scene: TrafficScene, plans: Candidates, reactive: bool) -> None:
    """EPDMS needs the neighbouring scenes too, so its ingredients are kept in the row."""
    from geocog.metrics.navsim import Scorer  # Compiling it takes a while.

    paths = {name: plan.at(submission.TIMES_S) for name, plan in plans.items() if name != HUMAN}
    paths |= {} if scene.human is None else {HUMAN: scene.human}
    # The official scorer gets its plans in float32.
    batch = np.array(list(paths.values()), np.float32).astype(float)
    row["navsim"] = {
        "stamp_us": scene.stamps_us[-1],
        "pose": scene.poses[-1].tolist(),
        "dynamics": scene.dynamics[-1].tolist(),
        "plans": dict(zip(paths, batch.tolist(), strict=True)),
    }
    try:
        results = {"epdms": Scorer(scene, 2).score(batch, reactive=reactive)}
        if len(scene.agents) > 10 and not reactive:
            results["pdms"] = Scorer(scene, 1).score(batch)
    except DriveError as error:
        row["fault"] = row["fault"] or {"code": error.code, "message": str(error)}
        return
    for protocol, scores in results.items():
        parts = scores.parts | ({"score": scores.total} if protocol == "pdms" else {})
        for index, name in enumerate(paths):
            worth = float(name != PLANNER or not row["fault"])
            row["scores"][name] |= {f"{protocol}/{k}": [worth * v[index]] for k, v in parts.items()}


def _grounding(row: Row, drive: Drive, config: GeoCotConfig, seen: Observation, plan: Plan) -> None:
    poses, known = drive.target(plan.stamp_ns, plan.times_s)
    if (truth := regions_of(drive, seen, poses[known], config.camera, config.regions)) is None:
        return
    boxes = (np.reshape([region.box for region in side], (-1, 4)) for side in (plan.regions, truth))
    row["scores"][PLANNER]["perception/grounding_miou"] = [perception.grounding_iou(*boxes)]


def _detection(row: Row, drive: Drive, config: WCogConfig, plan: Plan | None) -> None:
    """Without a plan, all labels count as missed."""
    if (labels := drive.agents(row["stamp_ns"])) is None:
        return
    known = config.perception.categories
    near = np.flatnonzero(np.abs(labels.boxes[:, :2]).max(axis=1) <= config.perception.range_m)
    kinds = [labels.categories[index] for index in near]
    kinds = [kind if kind in known else perception.coarse(kind) for kind in kinds]
    row["labels"] = Counter(kinds)
    close = np.isin(kinds, _VEHICLES) & (np.hypot(*labels.boxes[near, :2].T) <= _CLOSE_M)
    scores = row["scores"][PLANNER]
    scores["perception/vehicles_found"] = [0.0] * int(close.sum())
    if plan is None or (found := plan.agents) is None:
        return
    # Whatever kind of vehicle it is taken for.
    merged = [
        ["vehicle" if k in _VEHICLES else k for k in side] for side in (found.categories, kinds)
    ]
    any_kind = dataclasses.replace(found, categories=tuple(merged[0]))
    owners = perception.match(any_kind, labels.boxes[near, :2], merged[1])[
        :, perception.FORECAST_MATCH
    ]
    scores["perception/vehicles_found"] = (
        np.isin(np.flatnonzero(close), owners).astype(float).tolist()
    )
    row["tracks"] = {
        labels.ids[near[o]]: name for name, o in zip(found.ids, owners, strict=True) if o >= 0
    }
    taken = perception.match(found, labels.boxes[near, :2], kinds)
    for agent, hits in zip(row["agents"], (taken >= 0).tolist(), strict=True):
        agent["hits"] = hits
    partners = taken[: len(found.futures), perception.FORECAST_MATCH]
    if ids := [labels.ids[near[index]] for index in partners if index >= 0]:
        truth = relative(plan.origin.pose, drive.label_futures(plan.stamp_ns, ids, plan.times_s))
        few = np.flatnonzero(partners >= 0)
        coasting = (
            found.boxes[few, None, :2] + plan.times_s[:, None] * found.velocities_mps[few, None]
        )
        for who, futures in (PLANNER, found.futures[few]), ("constant_velocity", coasting):
            errors = perception.forecast_errors(futures, truth)
            for name, values in zip(("ade_m", "fde_m"), errors, strict=True):
                row["scores"][who][f"perception/{name}"] = _listed(values)


def judge_reasoning(row: Row, times_s: Floats, reasoning: Reasoning) -> None:
    """Whether the action that Game-CoT chose is the one that the frame's plan takes."""
    row["reasoning"] = dataclasses.asdict(reasoning)
    if "poses" in row:
        planned = ", ".join(action_of(row["speed_mps"], times_s, np.array(row["poses"])))
        row["scores"][PLANNER]["perception/action_agrees"] = [float(planned == reasoning.action)]


def judge(
    row: Row, drive: Drive, config: Any, seen: Observation | None, plan: Plan | None, reactive: bool
) -> None:
    """Fill in `row["scores"]`: by candidate and metric, a list of values."""
    stamp_ns, times_s = row["stamp_ns"], np.array(config.times_s)
    plans = _candidates(drive, times_s, stamp_ns, plan)
    for name, candidate in plans.items():
        errors_m = l2_m(drive.track, stamp_ns, times_s, candidate.poses)
        row["scores"][name] = {"driven/l2_m": _listed(errors_m)}
    if isinstance(drive, NuScenesDrive):
        _nuscenes(row, drive, plans)
    if scene := drive.traffic(stamp_ns):
        _navsim(row, scene, plans, reactive)
    if isinstance(config, GeoCotConfig) and plan and seen:
        _grounding(row, drive, config, seen, plan)
    if isinstance(config, WCogConfig):
        _detection(row, drive, config, plan)
