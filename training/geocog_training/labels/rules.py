"""Each kind of label by rule. A rule gives None where the frame has no boxes."""

import dataclasses
from collections.abc import Callable

from geocog.logs.derived import regions_of
from geocog.models.status import pose_values, trajectory_template
from geocog.models.template import render
from geocog_training.labels.game import reason
from geocog_training.labels.moment import Moment
from geocog_training.labels.records import (
    GAME_COT,
    GROUNDING,
    TRAJECTORY_VQA,
    Box,
    Content,
    GameCot,
    Grounding,
    Kind,
    Maker,
    TrajectoryVqa,
)

Rule = Callable[[Moment], Content | None]


def grounding(moment: Moment, count: int) -> Grounding | None:
    drive, observation, camera = moment.drive, moment.observation, moment.camera
    if (regions := regions_of(drive, observation, moment.future.poses, camera, count)) is None:
        return None
    return Grounding(
        camera=camera, regions=tuple(Box(category=r.category, box=r.box) for r in regions)
    )


def game_cot(moment: Moment) -> GameCot | None:
    if (reasoning := reason(moment.drive, moment.observation)) is None:
        return None
    return GameCot(**{k: v for k, v in dataclasses.asdict(reasoning).items() if k != "stamp_ns"})


def trajectory_vqa(moment: Moment) -> TrajectoryVqa:
    future, times_s = moment.future, moment.future.times_s.tolist()
    poses = render(trajectory_template("text", times_s), pose_values(future.poses))
    plan = f"Plan the next {times_s[-1]:g} s as poses (x, y, heading), {times_s[0]:g} s apart."
    act = "What should the vehicle do next?"
    return TrajectoryVqa(
        turns=(
            (f"{moment.status} {act}", ", ".join(future.action)),
            (f"{moment.status} {plan}", "".join(map(str, poses))),
        )
    )


def rules(regions: int) -> dict[Kind, tuple[Maker, Rule]]:
    """A rule whose labels change gets the next revision, so that a rerun makes them anew."""
    return {
        GROUNDING: (Maker(method="rule", name="geometry 1"), lambda m: grounding(m, regions)),
        GAME_COT: (Maker(method="rule", name="Stackelberg roll-out 1"), game_cot),
        TRAJECTORY_VQA: (Maker(method="rule", name="driven path 1"), trajectory_vqa),
    }
