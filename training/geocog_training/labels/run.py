"""Labels drives into a store, skipping what is there."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from geocog.logs.derived import road_of
from geocog.logs.drive import ALWAYS, Drive
from geocog.scene.errors import CalibrationError, Failure, ImageError
from geocog.scene.poses import SECOND_NS
from geocog_training.labels import asking
from geocog_training.labels.annotator import Annotator
from geocog_training.labels.endpoint import Endpoint
from geocog_training.labels.moment import Moment, front_observations, known_future
from geocog_training.labels.records import GAME_COT, GROUNDING, KINDS, Key, Kind, Label
from geocog_training.labels.rules import rules
from geocog_training.labels.store import Store
from geocog_training.labels.tally import MISSED, NO_BOXES, NO_FUTURE, NO_MAP, Tally


@dataclass(frozen=True)
class Job:
    """A frame is taken about every `period_s`, and gets at most `regions` boxes."""

    kinds: Sequence[Kind] = KINDS
    period_s: float = 0.0
    regions: int = 3
    retry_failed: bool = False


def _moments(drive: Drive, period_s: float, tally: Tally) -> Iterator[Moment]:
    period_ns, due_ns = round(period_s * SECOND_NS), ALWAYS[0]
    for observation in front_observations(drive):
        if isinstance(observation, Failure):
            tally.failures.append(f"{drive.name}: {observation.message}")
            continue
        # A frame may be a little early, or jitter would drop every other one of a 2 Hz camera.
        if period_ns and observation.stamp_ns < due_ns - period_ns // 4:
            continue
        due_ns = max(due_ns, observation.stamp_ns) + period_ns
        if future := known_future(drive, observation):
            yield Moment(drive, observation, future)
        else:
            tally.notes[f"left out: {{}} {NO_FUTURE}"] += 1


class _Run:
    def __init__(self, store: Store, job: Job, tally: Tally, annotator: Annotator | None) -> None:
        self._store, self._job, self._tally, self._annotator = store, job, tally, annotator
        self._rules = rules(job.regions)
        self._done = {label.key for label in store.labels}
        self._missed = set() if job.retry_failed else {miss.key for miss in store.misses}

    def label(self, moment: Moment, kind: Kind) -> None:
        annotator = self._annotator if kind in (GROUNDING, GAME_COT) else None
        maker, rule = self._rules[kind]
        maker, tally = annotator.maker if annotator else maker, self._tally
        stamp_ns = moment.observation.stamp_ns
        key = Key(drive=moment.drive.name, stamp_ns=stamp_ns, kind=kind, made_by=maker)
        if key in self._done:
            tally.kept += 1
        elif key in self._missed:
            tally.notes[f"left out: {kind} of {{}} {MISSED}"] += 1
        elif annotator:
            self._ask(annotator, key, moment)
        elif (content := rule(moment)) is None:
            tally.notes[f"left out: {kind} of {{}} {NO_BOXES}"] += 1
        else:
            self._store.labels.append(Label(key=key, content=content), durable=False)
            tally.written[kind, maker] += 1
            if kind == GROUNDING and road_of(moment.drive) is None:
                tally.notes[f"{kind} of {{}} is {NO_MAP}"] += 1
        self._done.add(key)

    def _ask(self, annotator: Annotator, key: Key, moment: Moment) -> None:
        try:
            if key.kind == GROUNDING:
                question = asking.grounding(moment, self._job.regions)
            else:
                question = asking.game_cot(moment)
        except (ImageError, CalibrationError) as error:
            self._tally.failures.append(f"{key.drive}: {error}")
        else:
            annotator.submit(key, question)


def label_drives(
    drives: Iterable[Drive], store: Store, job: Job, endpoint: Endpoint | None = None
) -> Tally:
    """By rule, or with `endpoint` by its model. Trajectory VQA is always by rule."""
    tally = Tally()
    asked = Annotator(endpoint, store, tally) if endpoint else contextlib.nullcontext()
    with store.labelling(), asked as annotator:
        run = _Run(store, job, tally, annotator)
        moments = (m for drive in drives for m in _moments(drive, job.period_s, tally))
        for moment in tqdm(moments, "labelling", unit=" frames", leave=False, disable=None):
            for kind in job.kinds:
                run.label(moment, kind)
    return tally
