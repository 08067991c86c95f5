"""The parts of NAVSIM's scores that join several scenes: extended comfort, and the two stages."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geocog.logs.navsim.filters import SceneFilter
from geocog.logs.source import Scene
from geocog.metrics.navsim import Branch, ScoredScene, epdms, neighbour_comfort, simulate, two_stage
from geocog.replay.judge import PLANNER
from geocog.replay.rows import Row
from geocog.scene.poses import Floats, compose
from geocog.scene.roadmap import RoadMap
from geocog.scene.traffic import TrafficScene


def _states(row: Row, name: str) -> Floats:
    start = row["navsim"]
    history = [start["stamp_us"]], np.array([start["pose"]]), np.array([start["dynamics"]])
    return simulate(
        TrafficScene(RoadMap(), (), *history, (), ()), np.array([start["plans"][name]])
    )[0]


def _comfort(rows: Mapping[str, Row], logs: Mapping[str, str], name: str) -> dict[str, Any]:
    """Of each scene in `logs` against the one before it. A failed plan is compared with none."""
    scenes = {
        token: ScoredScene(log, row["navsim"]["stamp_us"], {}, _states(row, name))
        for token, log in logs.items()
        if name in (row := rows[token]).get("navsim", {}).get("plans", ())
        and not (name == PLANNER and row["fault"])
    }
    return dict(zip(scenes, neighbour_comfort(list(scenes.values())), strict=True))


def _branch(rows: Mapping[str, Row], name: str, first: str, later: Sequence[str]) -> Branch:
    def score(token: str) -> float:
        return float(rows[token]["scores"].get(name, {}).get("epdms/score", [0.0])[0])

    start, nowhere = rows[first].get("navsim"), {"pose": [np.nan] * 3}
    end = (
        compose(np.array(start["pose"]), np.array(start["plans"][name][-1]))
        if start
        else np.zeros(3)
    )
    starts = np.array([rows[token].get("navsim", nowhere)["pose"][:2] for token in later])
    return Branch(score(first), end[:2], starts, np.array([score(token) for token in later]))


def add_totals(
    scenes: Sequence[Scene], rows: Mapping[str, Row], rules: SceneFilter
) -> dict[str, dict[str, list[Any]]]:
    """Complete the scores of `rows`, which are by scene. Return each candidate's two-stage
    figures, one for each group of the split that was played in full.
    """
    groups = [
        (now, before, pairs)
        for now, before, pairs in rules.reactive_all_mapping
        if {now, before, *itertools.chain(*pairs)} <= rows.keys()
    ]
    comfort: dict[str, dict[str, Any]] = {}
    for name in {name for row in rows.values() for name in row["scores"]}:
        logs = {} if rules.reactive_all_mapping else {scene.name: scene.group for scene in scenes}
        comfort[name] = _comfort(rows, logs, name)
        for pair in (pair for a, b, pairs in groups for pair in ((a, b), *pairs)):
            found = _comfort(rows, dict.fromkeys(pair, ""), name).get(pair[0])
            comfort[name] |= dict.fromkeys(pair, found)
    totals = ["epdms/score"]
    if any("pdms/score" in row["scores"].get(PLANNER, ()) for row in rows.values()):
        totals.append("pdms/score")
    for token, row in rows.items():
        for name, scores in row["scores"].items():
            if parts := {k[6:]: v[0] for k, v in scores.items() if k.startswith("epdms/")}:
                ec = comfort[name].get(token)
                scores |= {"epdms/ec": [ec], "epdms/score": [epdms(parts, ec)]}
        if row["fault"]:
            row["scores"].setdefault(PLANNER, {}).update({total: [0.0] for total in totals})
    figures: dict[str, dict[str, list[Any]]] = {}
    for name in (PLANNER, "constant_velocity", "constant_turn"):
        for now, before, pairs in groups:
            sides = zip((now, before), zip(*pairs, strict=True), strict=True)
            a, b = (_branch(rows, name, first, later) for first, later in sides)
            for stage, value in two_stage([(a, b)]).items():
                figures.setdefault(name, {}).setdefault(f"two-stage/{stage}", []).append(
                    (now, value)
                )
    return figures
