"""One episode as a row of results, and many as a summary."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.logs.navsim.submission import TIMES_S
from geocog.metrics.intervals import Mean, interval, wilson
from geocog.safety.trajectory import STEP_S
from geocog.sim.loop import Record
from geocog.sim.seeds import FAMILIES, family_of
from geocog.sim.world import World

Row = dict[str, Any]
_SCORED_EVERY = 20


def pdms(world: World, record: Record) -> list[float]:
    """Of one plan in every 2 s, against the traffic as it then moved. A failed frame scores 0."""
    from geocog.metrics.navsim import Scorer  # Compiling it takes a while.

    episode = world.episode
    plans = {episode.step_of(p.stamp_ns) // _SCORED_EVERY: p for p in reversed(record.plans)}
    failed = {episode.step_of(f.stamp_ns) // _SCORED_EVERY for f in record.failures} - plans.keys()
    scores = [0.0] * len(failed)
    for _, plan in sorted(plans.items()):
        if plan.times_s[-1] >= TIMES_S[-1] and (scene := episode.traffic(plan.stamp_ns)):
            scores.append(float(Scorer(scene, 1).score(plan.at(TIMES_S)[None]).total[0]))
    return scores


def episode_row(world: World, record: Record) -> Row:
    track, guarded = world.episode.track, record.trajectories
    interventions = Counter(
        now.objection.code
        for before, now in itertools.pairwise(guarded)
        if now.objection and not before.objection
    )
    return {
        "seed": world.episode.seed,
        "family": family_of(world.episode.seed),
        "ending": world.ending,
        "progress": world.progress,
        "duration_s": round(STEP_S * (len(track.stamps_ns) - 1), 1),
        "distance_m": track.distance_m,
        "final_pose": track.poses[-1].tolist(),
        "struck": len(world.struck),
        "plans": len(record.plans),
        "failed": dict(Counter(failure.message for failure in record.failures).most_common(3)),
        "rejected": dict(Counter(v for one in guarded for v in one.verdicts if v != "ok")),
        "interventions": dict(interventions),
        "plan_ms": float(np.median([p.latency_ms.get("total", 0) for p in record.plans] or 0)),
    }


def _rates(rows: Sequence[Row]) -> Row:
    finished, scores = sum(row["ending"] == "finished" for row in rows), Mean()
    for row in rows:
        scores.add(str(row["seed"]), row.get("pdms", []))
    return {
        "episodes": len(rows),
        "success_rate": finished / len(rows),
        "success_interval": wilson(finished, len(rows)),
        "progress": float(np.mean([row["progress"] for row in rows])),
        "pdms": scores.value,
        "pdms_interval": interval(scores.groups),
        "endings": dict(Counter(row["ending"] for row in rows).most_common()),
    }


def summary(rows: Sequence[Row]) -> Row:
    def total(key: str) -> dict[str, int]:
        return dict(sum((Counter(row[key]) for row in rows), Counter[str]()).most_common())

    plans, groups = sum(r["plans"] for r in rows), {family: list[Row]() for family in FAMILIES}
    for row in rows:
        groups[row["family"]].append(row)
    return _rates(rows) | {
        "families": {family: _rates(own) for family, own in groups.items() if own},
        "plans": plans,
        "rejected_rate": sum(total("rejected").values()) / max(plans, 1),
        **{key: total(key) for key in ("rejected", "interventions", "failed")},
        "struck": sum(row["struck"] for row in rows),
        "plan_ms": float(np.median([row["plan_ms"] for row in rows])),
    }
