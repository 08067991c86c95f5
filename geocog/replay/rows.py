"""A frame's result as a line of `frames.jsonl`, and back."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from geocog.scene.ego import EgoState
from geocog.scene.errors import Failure
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents, Plan, Region
from geocog.scene.poses import Floats

Row = dict[str, Any]

FRAMES = "frames.jsonl"


def read_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def _agent_rows(agents: Agents) -> list[Row]:
    futures = agents.futures.round(3).tolist()
    return [
        {
            "id": agents.ids[index],
            "category": agents.categories[index],
            "score": float(agents.scores[index]),
            "box": box,
            "velocity_mps": agents.velocities_mps[index].round(3).tolist(),
            "future": futures[index] if index < len(futures) else [],
        }
        for index, box in enumerate(agents.boxes.round(3).tolist())
    ]


def frame_row(scene: str, observation: Observation | None, outcome: Plan | Failure) -> Row:
    row: Row = {"scene": scene, "stamp_ns": outcome.stamp_ns, "fault": None, "scores": {}}
    if isinstance(outcome, Failure):
        return row | {"fault": {"code": outcome.code, "message": outcome.message}}
    return row | {
        "command": observation.command if observation else None,
        "speed_mps": outcome.origin.forward_mps,
        "poses": (outcome.poses.round(6) + 0.0).tolist(),
        "regions": [dataclasses.asdict(region) for region in outcome.regions],
        "cameras": list(outcome.cameras),
        "agents": _agent_rows(outcome.agents) if outcome.agents else None,
        "answer": outcome.answer,
        "passes": outcome.passes,
        "latency_ms": dict(outcome.latency_ms),
    }


def plan_of(row: Row, origin: EgoState, times_s: Floats) -> Plan:
    agents = None
    if (found := row["agents"]) is not None:
        agents = Agents(
            tuple(agent["id"] for agent in found),
            tuple(agent["category"] for agent in found),
            np.reshape([agent["box"] for agent in found], (-1, 7)),
            np.reshape([agent["velocity_mps"] for agent in found], (-1, 2)),
            np.array([agent["score"] for agent in found]),
            np.reshape(
                [agent["future"] for agent in found if agent["future"]], (-1, len(times_s), 3)
            ),
        )
    regions = tuple(Region(**region) for region in row["regions"])
    return Plan(origin, times_s, np.array(row["poses"]), regions, agents, tuple(row["cameras"]))
