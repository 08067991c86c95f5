"""A replay's report as one HTML file that needs nothing else, whatever the drive's length."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geocog.logs.source import Source
from geocog.replay.judge import PLANNER
from geocog.replay.protocols import RIVAL
from geocog.replay.rows import Row, plan_of
from geocog.replay.tally import L2, Tally, frame_mean
from geocog.report.files import render
from geocog.report.pictures import picture, points
from geocog.scene.observation import Observation
from geocog.scene.poses import SECOND_NS
from geocog.scene.views import Warp

MAX_PICTURES, MAX_SCENES = 120, 200
_CHART = (560, 150)
_SCORES = ("failed", "pdms/score", "epdms/score", L2)
_COLUMNS = ("frames", *_SCORES, *(f"{RIVAL}:{name}" for name in _SCORES))


def _chart(series: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """Where frames outnumber pixels, each pixel shows the largest of its frames."""
    lines, frames = {}, max(map(len, series.values()))
    top = max(1e-3, *(float(np.nan_to_num(numbers).max(initial=0)) for numbers in series.values()))
    for name, numbers in series.items():
        starts = np.arange(0, len(numbers), math.ceil(frames / _CHART[0]))
        peaks = np.fmax.reduceat(np.array(numbers), starts)
        xy = np.column_stack([starts / max(frames - 1, 1), 1 - peaks / top]) * _CHART
        lines[name] = points(xy[np.isfinite(peaks)])
    return {"top": top, "frames": frames, "lines": lines}


def _frames(source: Source, ours: Tally, rival: Tally | None) -> Iterator[dict[str, Any]]:
    """Evenly spread frames and the worst ones, drawn from their rows and their images."""
    config, worst = ours.contender.config, [number for _, number in ours.worst]
    warps, drive_of = (
        [Warp(camera) for camera in config.cameras],
        functools.lru_cache(1)(source.drive),
    )
    every = math.ceil(ours.counts["frames"] / MAX_PICTURES)
    theirs = itertools.groupby(rival.rows(), lambda entry: entry[0].name) if rival else iter(())
    their_scene, their_rows, thought, last_scene = "", {}, None, None
    for number, (scene, row) in enumerate(ours.rows()):
        if scene is not last_scene:
            last_scene, thought = scene, None
            their_scene, entries = next(theirs, ("", iter(())))
            their_rows = {entry["stamp_ns"]: entry.get("poses") for _, entry in entries}
        thought = (number, row["reasoning"]) if "reasoning" in row else thought
        if "poses" not in row or (number % every and number not in worst):
            continue
        drive, stamp_ns = drive_of(scene.drive), row["stamp_ns"]
        # Only the cameras that the plan had, so that the frame does not wait for others.
        cameras = [camera for camera in config.cameras if camera.name in row["cameras"]]
        around = drive.observations(cameras, (stamp_ns - SECOND_NS // 10, stamp_ns + 1))
        if seen := next(
            (o for o in around if isinstance(o, Observation) and o.stamp_ns == stamp_ns), None
        ):
            other = their_rows.get(stamp_ns) if their_scene == scene.name else None
            plan = plan_of(row, seen.ego, np.array(config.times_s))
            yield {
                "number": number,
                "rank": worst.index(number) if number in worst else None,
                "seconds": (stamp_ns - int(drive.track.stamps_ns[0])) / SECOND_NS,
                "row": {
                    key: value for key, value in row.items() if key not in ("agents", "scores")
                },
                "l2_m": frame_mean(row, PLANNER, L2),
                "epdms": frame_mean(row, PLANNER, "epdms/score"),
                "thought": thought,
                "picture": picture(warps, drive, seen, plan, other and np.array(other)),
            }


def _worst_first(scene: Row) -> tuple[float, ...]:
    return -scene["failed"], scene.get("epdms/score") or 0.0, -(scene.get(L2) or 0.0)


def write_page(
    report: Mapping[str, Any], source: Source, tallies: Sequence[Tally], path: Path
) -> None:
    ours, rival = tallies[0], tallies[1] if len(tallies) > 1 else None
    errors = {"baseline": ours.series["constant_velocity"], "plan": ours.series[PLANNER]}
    latency = {"plan": ours.series["latency"]}
    if rival:
        errors["rival"], latency["rival"] = rival.series[PLANNER], rival.series["latency"]
    page = render(
        "replay.html.j2",
        **report,
        frames=list(_frames(source, ours, rival)),
        charts={"L2 of each plan, m": _chart(errors), "Latency, ms": _chart(latency)},
        columns=[name for name in _COLUMNS if any(name in row for row in report["scenes"])],
        listed_scenes=sorted(report["scenes"], key=_worst_first)[:MAX_SCENES],
    )
    path.write_text(page, encoding="utf-8")
