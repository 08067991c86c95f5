"""A replay from start to finish."""

import dataclasses
import json
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from geocog.logs.agent_messages import reasoning_message
from geocog.logs.drive import Drive
from geocog.logs.plan_messages import plan_messages
from geocog.logs.writer import bag_writer
from geocog.planners import WCogOptions, open_bundle
from geocog.planners.constant_velocity import CONSTANT_VELOCITY, ConstantVelocity
from geocog.replay.players import Player, in_process, through_ros
from geocog.replay.scores import caveats, frame_row, summary
from geocog.report.page import write_page
from geocog.report.pictures import picture
from geocog.runtime.backends.registry import AUTO
from geocog.scene.errors import ConfigError, DriveError, Failure
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.synchroniser import Synchroniser
from geocog.scene.views import VirtualCamera, Warp

MAX_PICTURES = 150
_KIND = "geocog replay"
_PLANS, _JSON, _PAGE = _OUTPUTS = ("plans", "report.json", "report.html")


def _check_replaceable(out: Path) -> None:
    """Only an earlier replay's files may be overwritten."""
    if taken := [name for name in _OUTPUTS if (out / name).exists()]:
        try:
            ours = json.loads((out / _JSON).read_bytes())["kind"] == _KIND
        except (OSError, ValueError, LookupError, TypeError):
            ours = False
        if not ours:
            raise ConfigError(f"{out / taken[0]} is not from a replay; choose another --out")


def _outcomes(
    drive: Drive, cameras: Sequence[VirtualCamera], player: Player
) -> Iterator[tuple[Observation | None, Plan | Reasoning | Failure]]:
    synchroniser = Synchroniser(cameras)
    for event in drive.events([camera.name for camera in cameras]):
        if isinstance(event, Failure):
            yield None, event
            continue
        frames = synchroniser.add(event)
        seen = {frame.stamp_ns: frame for frame in frames if isinstance(frame, Observation)}
        for outcome in player.feed(event, frames):
            yield seen.get(outcome.stamp_ns), outcome


def replay(
    drive: Drive,
    bundle: str | Path,
    out: str | Path,
    backend: str = AUTO,
    ros: bool = False,
    options: WCogOptions | None = None,
    composed: bool = False,
) -> dict[str, Any]:
    """Plan every frame; write `plans/`, `report.json` and `report.html`; return the report.

    Through ROS, `composed` runs WCog-VLA's perception inside its planner's node.
    """
    out, baseline = Path(out), bundle == CONSTANT_VELOCITY and not (options or composed)
    _check_replaceable(out)
    opened = None if baseline else open_bundle(bundle, "wcog" if options or composed else None)
    model = opened.manifest.model if opened else ConstantVelocity()
    cameras, times_s = model.cameras, np.array(model.times_s)
    if missing := [c.name for c in cameras if c.required and c.name not in drive.frames]:
        raise DriveError(f"{drive.name} has no images from the {missing[0]} camera")
    warps, total = [Warp(camera) for camera in cameras], drive.frames[cameras[0].name]
    playing = (
        through_ros(opened, backend, options, composed)
        if ros
        else in_process(opened, backend, options)
    )
    rows: list[dict[str, Any]] = []
    pictures = {}
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as folder:
        scratch = Path(folder)
        with (
            playing as player,
            bag_writer(scratch / _PLANS) as write,
            tqdm(total=total, unit="frame", disable=None) as progress,
        ):
            for observation, outcome in _outcomes(drive, cameras, player):
                if isinstance(outcome, Reasoning):
                    write("/geocog/reasoning", outcome.stamp_ns, reasoning_message(outcome))
                    rows[-1]["reasoning"] = dataclasses.asdict(outcome)
                    continue
                if observation and isinstance(outcome, Plan):
                    frame = observation.cameras[cameras[0].name].calibration.lens.frame
                    messages = plan_messages(outcome, player.bundle_id, player.backend, frame)
                    for name, message in messages.items():
                        write(f"/geocog/{name}", outcome.stamp_ns, message)
                    if len(rows) % math.ceil(total / MAX_PICTURES) == 0:
                        pictures[len(rows)] = picture(warps, drive, observation, outcome)
                rows.append(frame_row(drive.track, times_s, observation, outcome))
                progress.update()
        if all(row["fault"] for row in rows):
            cause = rows[0]["fault"]["message"] if rows else "no image could be read"
            raise DriveError(f"no frame of {drive.name} could be planned: {cause}")
        report = {
            "kind": _KIND,
            "drive": drive.name,
            "bundle": str(Path(bundle).name),
            "bundle_id": player.bundle_id,
            "backend": player.backend,
            "ros": ros,
            "caveats": caveats(drive, opened, rows, total),
            "reading": list(drive.notes),
            "times_s": times_s.tolist(),
            "summary": summary(rows),
            "frames": rows,
        }
        (scratch / _JSON).write_text(json.dumps(report, allow_nan=False), encoding="utf-8")
        write_page(report, pictures, scratch / _PAGE)
        shutil.rmtree(out / _PLANS, ignore_errors=True)
        for name in _OUTPUTS:
            (scratch / name).replace(out / name)
    return report
