"""The rows, summary and caveats of a replay's report."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.logs.drive import Drive
from geocog.metrics.displacement import known_mean, l2_m
from geocog.planners.constant_velocity import straight_on
from geocog.runtime.bundle import Bundle
from geocog.scene.ego import EgoTrack
from geocog.scene.errors import Failure
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents, Plan
from geocog.scene.poses import Floats

Row = dict[str, Any]


def _listed(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 6) for value in values.tolist()]


def _agent_rows(agents: Agents) -> list[Row]:
    futures = agents.futures.round(3).tolist()
    return [
        {
            "id": agents.ids[index],
            "category": agents.categories[index],
            "score": round(float(agents.scores[index]), 3),
            "box": box,
            "velocity_mps": agents.velocities_mps[index].round(3).tolist(),
            "future": futures[index] if index < len(futures) else [],
        }
        for index, box in enumerate(agents.boxes.round(3).tolist())
    ]


def frame_row(
    track: EgoTrack, times_s: Floats, observation: Observation | None, outcome: Plan | Failure
) -> Row:
    """A frame without a plan is scored as standing still, so that failing cannot help."""
    stamp_ns, still = outcome.stamp_ns, np.zeros((len(times_s), 3))
    planned = outcome.poses if isinstance(outcome, Plan) else still
    baseline = straight_on(observation.ego, times_s) if observation else still
    row: Row = {
        "stamp_ns": stamp_ns,
        "fault": None,
        "l2_m": _listed(l2_m(track, stamp_ns, times_s, planned)),
        "constant_velocity_l2_m": _listed(l2_m(track, stamp_ns, times_s, baseline)),
    }
    if isinstance(outcome, Failure):
        return row | {"fault": {"code": outcome.code, "message": outcome.message}}
    return row | {
        "command": observation.command if observation else None,
        "speed_mps": outcome.origin.forward_mps,
        "poses": (outcome.poses.round(6) + 0.0).tolist(),
        "regions": [dataclasses.asdict(region) for region in outcome.regions],
        "cameras": list(outcome.cameras),
        "agents": _agent_rows(outcome.agents) if outcome.agents else [],
        "answer": outcome.answer,
        "passes": outcome.passes,
        "latency_ms": dict(outcome.latency_ms),
    }


def summary(rows: Sequence[Row]) -> Row:
    planned = [row for row in rows if not row["fault"]]
    result: Row = {"frames": len(rows), "failed": len(rows) - len(planned)}
    for name in ("l2", "constant_velocity_l2"):
        errors = np.array([row[f"{name}_m"] for row in rows], float)
        result[f"{name}_avg_m"] = known_mean(errors)
        result[f"{name}_by_time_m"] = [known_mean(column) for column in errors.T]
    result["passes_mean"] = float(np.mean([row["passes"] for row in planned]))
    result["latency_ms"] = {}
    for stage in planned[0]["latency_ms"]:
        p50, p99 = np.percentile([row["latency_ms"][stage] for row in planned], [50, 99])
        result["latency_ms"][stage] = {"p50": float(p50), "p99": float(p99)}
    return result


def caveats(drive: Drive, bundle: Bundle | None, rows: Sequence[Row], listed: int) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = []
    training = bundle.manifest.training if bundle else None
    if bundle and not bundle.manifest.trained:
        found.append(
            "The bundle is untrained: this shows the plumbing only. What it sees, plans and "
            "writes means nothing."
        )
    elif training:
        first_ns, last_ns = rows[0]["stamp_ns"], rows[-1]["stamp_ns"]
        if any(seen.first_ns <= last_ns and first_ns <= seen.last_ns for seen in training.drives):
            found.append(
                "The bundle was trained on this drive. The result is a fit to its training "
                "scene: it shows that the chain works, and nothing more."
            )
        low, high = training.speed_range_mps
        if outside := sum(not low - 0.5 <= row.get("speed_mps", low) <= high + 0.5 for row in rows):
            found.append(
                f"{outside} frames lie outside the speeds that the bundle was trained on "
                f"({low:.1f} to {high:.1f} m/s)."
            )
    if bundle and drive.commands_from_future:
        found.append("Commands are derived from the path driven later, which leaks the turn.")
    rig = len(bundle.manifest.model.cameras) if bundle else 1
    if partial := sum(len(row["cameras"]) < rig for row in rows if not row["fault"]):
        found.append(f"{partial} frames were planned without some of the bundle's {rig} cameras.")
    if len(rows) < listed:
        found.append(f"The recording lists {listed} front images, but gave {len(rows)} frames.")
    return found
