"""Times the NAVSIM scorer on the scenes of a file of golden vectors."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from geocog.metrics.navsim import Scorer
from geocog.metrics.navsim.vectors import Case, read_vectors
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, compose

_SCENES, _REPEATS, _CROWD = 20, 5, 200
_BATCHES, _TRAINING_BATCH = (1, 6, 64), 6
_NAMES: dict[Literal[1, 2], str] = {1: "pdms", 2: "epdms"}
# The official code on one 2.6 GHz Xeon core, which is not this machine: CPU ms per trajectory.
_OFFICIAL_MS = {1: {1: 23.3, 6: 5.9, 64: 2.5}, 2: {1: 30.9, 6: 12.2, 64: 8.4}}
# Its metric cache, plus one complete scoring call.
_OFFICIAL_NEW_SCENE_MS = {1: 145.0 + 32.0, 2: 210.0 + 77.0}
# Category, length, width and top speed.
_CROWD_KINDS = (
    ("vehicle", 4.5, 1.9, 10.0),
    ("pedestrian", 0.7, 0.7, 1.5),
    ("traffic_cone", 0.4, 0.4, 0.0),
)


def _crowded(case: Case) -> Case:
    """The scene with other tracks: seeded ones in a band 100 m by 30 m along the ego's heading."""
    random = np.random.default_rng(0)
    categories, *columns = zip(*(_CROWD_KINDS[i % 3] for i in range(_CROWD)), strict=True)
    lengths_m, widths_m, top_mps = np.array(columns)
    local = random.uniform((-30, -15, -0.1), (70, 15, 0.1), (_CROWD, 3))
    x, y, headings = compose(case.scene.poses[-1], local).T
    speeds_mps = random.random(_CROWD) * top_mps
    velocities_mps = speeds_mps[:, None] * np.column_stack([np.cos(headings), np.sin(headings)])
    ids, ones = tuple(map(str, range(_CROWD))), np.ones(_CROWD)
    frames = []
    for frame in range(len(case.scene.agents)):
        centres = np.column_stack([x, y]) + velocities_mps * frame / 2
        boxes = np.column_stack([centres, ones, lengths_m, widths_m, ones, headings])
        frames.append(Agents(ids, categories, boxes, velocities_mps, ones))
    return dataclasses.replace(case, scene=dataclasses.replace(case.scene, agents=frames))


def _plans(case: Case, batch: int) -> Floats:
    """The scene's plans in turn, a little slower each so that no two are the same."""
    plans = case.plans[np.arange(batch) % len(case.plans)]
    return plans * np.linspace(1, 0.9, batch)[:, None, None]


def _cpu_ms(work: Callable[[], object], repeats: int = 1) -> float:
    start_s = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start_s) * 1e3 / repeats


def _prepared_ms(case: Case, version: Literal[1, 2], batch: int) -> float:
    work = functools.partial(Scorer(case.scene, version).score, _plans(case, batch))
    work()
    return _cpu_ms(work, _REPEATS) / batch


def _new_scene_ms(case: Case, version: Literal[1, 2], batch: int, reactive: bool = False) -> float:
    plans = _plans(case, batch)
    return _cpu_ms(lambda: Scorer(case.scene, version).score(plans, reactive=reactive)) / batch


def _row(name: str, times_ms: Sequence[float], baseline_ms: float | None) -> dict[str, Any]:
    ms = statistics.median(times_ms)
    return {
        "name": name,
        "backend": "numba",
        "ms": ms,
        "baseline_ms": baseline_ms,
        "speedup": None if baseline_ms is None else baseline_ms / ms,
    }


def bench_scorer(vectors: Path) -> list[dict[str, Any]]:
    """`ms` is CPU time per trajectory, the median over the file's first scenes."""
    sparse = read_vectors(vectors).cases[:_SCENES]
    # Compiling is not scoring.
    _new_scene_ms(sparse[0], 2, 1, reactive=True)
    rows = []
    for cases, suffix in (sparse, ""), ([_crowded(c) for c in sparse], f", {_CROWD} tracks"):
        official = cases is sparse
        for version, name in _NAMES.items():
            for batch in _BATCHES:
                times_ms = [_prepared_ms(case, version, batch) for case in cases]
                baseline_ms = _OFFICIAL_MS[version][batch] if official else None
                rows.append(_row(f"{name}, batch {batch}{suffix}", times_ms, baseline_ms))
            times_ms = [_new_scene_ms(case, version, 1) for case in cases]
            baseline_ms = _OFFICIAL_NEW_SCENE_MS[version] if official else None
            rows.append(_row(f"{name}, new scene, batch 1{suffix}", times_ms, baseline_ms))
        times_ms = [_new_scene_ms(case, 2, _TRAINING_BATCH, reactive=True) for case in cases]
        name = f"epdms reactive, new scene, batch {_TRAINING_BATCH}{suffix}"
        rows.append(_row(name, times_ms, None))
    return rows
