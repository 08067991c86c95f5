"""A replay from start to finish."""

import csv
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geocog import CONSTANT_VELOCITY, __version__
from geocog.cache import fingerprint
from geocog.logs import wire
from geocog.logs.bag import Bag
from geocog.logs.navsim import Navsim
from geocog.logs.navsim.submission import TIMES_S, Team, submission
from geocog.logs.source import Source
from geocog.logs.writer import bag_writer
from geocog.planners import WCogOptions, open_bundle
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.planners.selection import EXACT, choose_backend
from geocog.replay.judge import PLANNER
from geocog.replay.protocols import RIVAL, tables
from geocog.replay.rows import FRAMES, Row, plan_of
from geocog.replay.scenes import Contender, scene_file
from geocog.replay.sharing import launch_state, play_all, useful_workers
from geocog.replay.tally import Tally
from geocog.report.files import refuse_foreign
from geocog.report.page import write_page
from geocog.ros.processes import require_ros
from geocog.runtime.backends.registry import AUTO
from geocog.safety.checks import Limits
from geocog.scene.ego import EgoState
from geocog.scene.errors import ConfigError, DriveError

_KIND = "geocog replay"
_LONGEST_GAP_S = 30
_PLANS, _JSON, _PAGE, _CSV, _SUBMISSION = (
    "plans",
    "report.json",
    "report.html",
    "scenes.csv",
    "submission.pkl",
)
_OUTPUTS = (_PLANS, FRAMES, _CSV, _SUBMISSION, _PAGE, _JSON)


def contender(
    source: Source | None,
    bundle: str | Path,
    backend: str | None = None,
    ros: bool = False,
    options: WCogOptions | None = None,
    composed: bool = False,
    limits: Limits | None = None,
    every_s: float = 0.0,
) -> Contender:
    """By default a benchmark runs in fp32, and a bag on the back end that a vehicle would use."""
    limits = limits or Limits()
    if not 0 <= every_s <= _LONGEST_GAP_S:
        raise ConfigError(f"--every must lie between 0 and {_LONGEST_GAP_S} s, not at {every_s}")
    if ros and every_s:
        raise ConfigError("the nodes plan every frame; drop --every or --ros")
    if ros:
        require_ros()
    if bundle == CONSTANT_VELOCITY and not (options or composed):
        return Contender(None, ConstantVelocity.backend, ros=ros, limits=limits, every_s=every_s)
    opened = open_bundle(bundle, "wcog" if options or composed else None)
    if isinstance(source, Navsim) and opened.manifest.model.planner == "wcog":
        # Its scenes are single frames, each of which would be due for Game-CoT.
        given = options.model_dump(exclude_unset=True) if options else {}
        options = WCogOptions.model_validate({"reasoning_period_s": 0} | given)
    name = choose_backend(opened, backend or (EXACT if source and source.benchmark else AUTO))
    return Contender(opened, name, options, ros, composed, limits, every_s)


def check_replaceable(out: Path) -> None:
    refuse_foreign(out, _KIND, _OUTPUTS)


def _write_csv(rows: Sequence[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        for row in rows:
            # A spreadsheet would run such a name as a formula.
            guard = "'" * row["scene"].startswith(tuple("=+-@\t\r"))
            writer.writerow(row | {"scene": guard + row["scene"]})


def _write_plans(folder: Path, scenes: int, path: Path) -> None:
    with bag_writer(path) as write:
        for bag in (Bag(scene_file(folder, index, "mcap")) for index in range(scenes)):
            for topic, stamp_ns, data in bag.messages(bag.kinds):
                write(topic, stamp_ns, wire.deserialise(data, bag.kinds[topic]))


def _write_submission(tally: Tally, team: Team, path: Path) -> None:
    origin, times_s = EgoState(0, 0, 0, 0, 0, 0, 0, 0), np.array(tally.contender.config.times_s)
    plans = {
        s.name: plan_of(row, origin, times_s).at(TIMES_S)
        for s, row in tally.rows()
        if "poses" in row
    }
    path.write_bytes(submission(team, plans))


def _describe(tally: Tally) -> dict[str, Any]:
    who = tally.contender
    return {
        "bundle": who.bundle.path.name if who.bundle else who.id,
        "bundle_id": who.id,
        "backend": who.backend,
        "ros": who.ros,
        "times_s": list(who.config.times_s),
        "caveats": tally.caveats(),
        "summary": tally.summary(),
        "failures": tally.failures,
    }


def _report(source: Source, tallies: Sequence[Tally], workers: int) -> dict[str, Any]:
    ours, *rivals = tallies
    means = ours.means | ({RIVAL: rivals[0].means[PLANNER]} if rivals else {})
    scenes, groups = ours.scene_rows, "logs" if isinstance(source, Navsim) else "scenes"
    for rival in rivals:
        renamed = (
            {f"{RIVAL}:{k}": v for k, v in r.items() if k != "scene"} for r in rival.scene_rows
        )
        scenes = [a | b for a, b in zip(scenes, renamed, strict=True)]
    return {
        "kind": _KIND,
        "drive": scenes[0]["scene"] if len(scenes) == 1 else source.path.resolve().name,
        **_describe(ours),
        RIVAL: _describe(rivals[0]) if rivals else None,
        "workers": workers,
        "resampled": "stretches of 5 s" if ours.by_blocks else groups,
        "reading": list(dict.fromkeys(note for about in ours.abouts for note in about["notes"])),
        "protocols": tables(means),
        "scenes": scenes,
    }


def replay(
    source: Source,
    ours: Contender,
    out: str | Path,
    against: Contender | None = None,
    workers: int | None = 1,
    team: Team | None = None,
) -> dict[str, Any] | None:
    """Plan and score every scene, write the results into `out`, and return the report.

    An interrupted replay goes on where it stopped. With `workers` of None it uses every core.
    Under `accelerate launch`, only the first process returns a report.
    """
    out, scenes, contenders = Path(out), source.scenes, [ours, *([against] if against else [])]
    check_replaceable(out)
    if team and not isinstance(source, Navsim):
        raise ConfigError("only a replay of NAVSIM can be submitted; drop --submission")
    workers = min(workers or min(map(useful_workers, contenders)), len(scenes))
    folders = []
    for who in contenders:
        how = who.id, who.backend, who.options, who.ros, who.composed, who.limits, __version__
        thinned = [who.every_s] * bool(who.every_s)
        what = scenes, sorted(source.selection.topics.items()), source.path.name
        folders.append(out / f".resume-{fingerprint(source.files, how, what, *thinned)}")
        play_all(source, scenes, who, folders[-1], workers)
    if state := launch_state():
        state.wait_for_everyone()
        if not state.is_main_process:
            return None
    tallies = [Tally(source, scenes, *pair) for pair in zip(contenders, folders, strict=True)]
    for tally, folder in zip(tallies, folders, strict=True):
        tally.add_all()
        if not tally.counts["planned"]:
            shutil.rmtree(folder)
            cause = tally.failures[0]["fault"]["message"] if tally.failures else "it has no images"
            raise DriveError(f"no frame of {source.path} could be planned: {cause}")

    report, scratch = _report(source, tallies, workers), folders[0] / "results"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    if team and (unplanned := tallies[0].counts["frames"] - tallies[0].counts["planned"]):
        report["caveats"].append(
            f"There is no submission, because {unplanned} scenes have no plan."
        )
    elif team:
        _write_submission(tallies[0], team, scratch / _SUBMISSION)
    with (scratch / FRAMES).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for _, row in tallies[0].rows())
    (scratch / _JSON).write_text(json.dumps(report, allow_nan=False, indent=1), encoding="utf-8")
    _write_csv(report["scenes"], scratch / _CSV)
    _write_plans(folders[0], len(scenes), scratch / _PLANS)
    write_page(report, source, tallies, scratch / _PAGE)
    shutil.rmtree(out / _PLANS, ignore_errors=True)
    (out / _SUBMISSION).unlink(missing_ok=True)
    for name in _OUTPUTS:
        if (scratch / name).exists():
            (scratch / name).replace(out / name)
    for folder in set(folders):
        shutil.rmtree(folder)
    return report
