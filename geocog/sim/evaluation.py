"""A closed-loop evaluation from start to finish."""

import contextlib
import functools
import json
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from geocog import CONSTANT_VELOCITY, EXPERT, __version__
from geocog.cache import fingerprint
from geocog.logs.writer import write_drive
from geocog.planners import Planner
from geocog.replay.scenes import Contender
from geocog.replay.sharing import useful_workers
from geocog.report.episodes import animation
from geocog.report.files import refuse_foreign, render
from geocog.runtime.workers import shared
from geocog.scene.errors import BundleError
from geocog.scene.observation import FRONT
from geocog.scene.views import VirtualCamera
from geocog.sim.cameras import RIG, scale_for
from geocog.sim.loop import Handicaps, drive
from geocog.sim.scoring import Row, episode_row, pdms, summary
from geocog.sim.seeds import FAMILIES, name_of
from geocog.sim.stack import LocalStack, Stack
from geocog.sim.world import World

_log = logging.getLogger(__name__)
_KIND, _BAGS, _PICTURES, _GUEST = "geocog sim", "bags", "pictures", "guest"
_OUTPUTS = _BAGS, "report.html", "report.json"
_ANIMATED = 12
# What is shown of a planner that does not look.
_CHASE = VirtualCamera(name=FRONT, width=256, height=72, focal_px=104)


@dataclass(frozen=True)
class Trial:
    """With `expert`, the contender only says whether ROS is used. `scored` adds PDMS."""

    contender: Contender
    expert: bool = False
    guarded: bool = True
    handicaps: Handicaps = field(default_factory=Handicaps)
    record: bool = False
    scored: bool = True

    @property
    def cameras(self) -> tuple[VirtualCamera, ...]:
        return () if self.expert else tuple(self.contender.config.cameras)

    @property
    def source(self) -> str:
        """What `--bundle` would be."""
        bundle = self.contender.bundle
        return EXPERT if self.expert else str(bundle.path) if bundle else CONSTANT_VELOCITY


class _Runner:
    """Leaves one file an episode in `folder`, and pictures of those that the page may show."""

    def __init__(self, trial: Trial, folder: Path, seeds: Sequence[int]) -> None:
        self._trial, self._folder = trial, folder
        self._places = {seed: place for place, seed in enumerate(seeds)}

    @cached_property
    def _planner(self) -> Planner | None:
        return None if self._trial.expert else self._trial.contender.planner()

    @contextlib.contextmanager
    def _stack(self) -> Iterator[Stack]:
        trial, who = self._trial, self._trial.contender
        if who.ros:
            from geocog.ros.simulator import private_stack

            with private_stack(trial.source, who.backend, trial.guarded) as stack:
                yield stack
        else:
            yield LocalStack(self._planner, who.guard() if trial.guarded else None)

    def _may_be_shown(self, seed: int, ending: str | None) -> bool:
        """The page has an episode of each family, then the first failures, as room allows."""
        if (place := self._places[seed]) < len(FAMILIES):
            return True
        drawn = (int(path.stem) for path in (self._folder / _PICTURES).glob("*.json"))
        earlier = sum(len(FAMILIES) <= self._places.get(other, place) < place for other in drawn)
        return ending != "finished" and len(FAMILIES) + earlier < _ANIMATED

    def __call__(self, seed: int) -> None:
        trial = self._trial
        world = World(seed, scale_for(trial.cameras) if trial.contender.bundle else 1)
        with self._stack() as stack:
            record = drive(world, stack, trial.handicaps)
        row = episode_row(world, record) | {"pdms": pdms(world, record) if trial.scored else []}
        if self._may_be_shown(seed, world.ending):
            views = trial.cameras if trial.contender.bundle else (_CHASE,)
            frames = animation(world.episode, record, views)
            _write(self._folder / _PICTURES / f"{seed}.json", frames)
        if trial.record:
            shutil.rmtree(bag := self._folder / _BAGS / world.episode.name, ignore_errors=True)
            write_drive(world.episode, bag)
        _write(self._folder / f"{seed}.json", row)


def _driver(
    trials: Mapping[str, Trial], folder: Path, seeds: Sequence[int]
) -> Callable[[tuple[str, int]], None]:
    """Of a seed, by the trial whose subfolder is named with it."""
    runners = {part: _Runner(trial, folder / part, seeds) for part, trial in trials.items()}
    return lambda job: runners[job[0]](job[1])


def _write(path: Path, content: object) -> None:
    (partial := path.with_suffix(".partial")).write_text(json.dumps(content), encoding="utf-8")
    partial.replace(path)


def _caveats(trial: Trial) -> list[str]:
    bundle, latency_s = trial.contender.bundle, trial.handicaps.latency_s
    found = {
        "The bundle is untrained: this shows the plumbing only.": bundle
        and not bundle.manifest.trained,
        "The guard is off.": not trial.guarded,
        "The planner got black images, not the ones shown.": trial.handicaps.blank,
        f"Each plan took {latency_s:g} s of simulated time.": latency_s,
    }
    return [text for text, applies in found.items() if applies]


def check_replaceable(out: Path) -> None:
    refuse_foreign(out, _KIND, _OUTPUTS)


def _animation(folder: Path, seed: int) -> Row:
    row: Row = json.loads((folder / f"{seed}.json").read_bytes())
    return row | {"frames": json.loads((folder / _PICTURES / f"{seed}.json").read_bytes())}


def evaluate(
    trial: Trial,
    seeds: Sequence[int],
    out: str | Path,
    workers: int | None = 1,
    guest: Trial | None = None,
) -> dict[str, Any]:
    """Drive every seed, write the results into `out`, and return the report.

    An interrupted evaluation goes on where it stopped. With `workers` of None it uses every core.
    A `guest` drives the first seed too, for the page's animation alone.
    """
    out, who = Path(out), trial.contender
    check_replaceable(out)
    if lacking := [c.name for c in trial.cameras if c.required and c.name not in RIG]:
        raise BundleError(f"the simulator has no {lacking[0]} camera, only {', '.join(RIG)}")
    how = who.id, who.backend, who.options, who.ros, who.limits, __version__
    folder = out / f".resume-{fingerprint([], how, list(vars(trial).values())[1:], seeds[0])}"
    trials, jobs = {"": trial}, [("", seed) for seed in seeds]
    if guest:
        trials[_GUEST], jobs = guest, [(_GUEST, seeds[0]), *jobs]
    for part in trials:
        (folder / part / _PICTURES).mkdir(parents=True, exist_ok=True)
    left = [(part, seed) for part, seed in jobs if not (folder / part / f"{seed}.json").exists()]
    if done := len(jobs) - len(left):
        _log.info("resuming: %d of %d episodes are done", done, len(jobs))
    start = functools.partial(_driver, trials, folder, seeds)
    results = shared(start, left, workers or useful_workers(who))
    for _ in tqdm(results, total=len(jobs), initial=done, unit="episode", disable=None):
        pass

    rows: list[Row] = [json.loads((folder / f"{seed}.json").read_bytes()) for seed in seeds]
    report = {
        "kind": _KIND,
        "bundle": Path(trial.source).name,
        "bundle_id": EXPERT if trial.expert else who.id,
        "backend": who.backend,
        "ros": who.ros,
        "guard": trial.guarded,
        **trial.handicaps.model_dump(),
        "caveats": _caveats(trial),
        "summary": summary(rows),
        "episodes": rows,
    }
    shown = [seed for seed in seeds if (folder / _PICTURES / f"{seed}.json").exists()]
    animations = [_animation(folder, seed) for seed in shown[:_ANIMATED]]
    if guest:
        visit = _animation(folder / _GUEST, seeds[0])
        animations.append(visit | {"guest": Path(guest.source).name})
    page = render("sim.html.j2", **report, animations=animations)
    (out / "report.json").write_text(json.dumps(report, indent=1), encoding="utf-8")
    (out / "report.html").write_text(page, encoding="utf-8")
    for name in map(name_of, seeds) if trial.record else ():
        shutil.rmtree(out / _BAGS / name, ignore_errors=True)
        (out / _BAGS).mkdir(exist_ok=True)
        (folder / _BAGS / name).rename(out / _BAGS / name)
    shutil.rmtree(folder)
    return report
