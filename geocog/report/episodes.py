"""A closed-loop episode as the frames of an animation."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from geocog.report.pictures import picture
from geocog.safety.trajectory import STEP_NS
from geocog.scene.observation import Observation
from geocog.scene.poses import SECOND_NS, relative
from geocog.scene.views import VirtualCamera, Warp
from geocog.sim.episode import Episode
from geocog.sim.loop import Record

_PERIOD_NS, _MOST_FRAMES = 4 * STEP_NS, 70


def animation(
    episode: Episode, record: Record, cameras: Sequence[VirtualCamera]
) -> list[dict[str, Any]]:
    """At most its last 28 s."""
    warps, frames = [Warp(camera) for camera in cameras], []
    guarded = {trajectory.stamp_ns: trajectory for trajectory in record.trajectories}
    plans = list({plan.stamp_ns // _PERIOD_NS: plan for plan in record.plans}.values())
    for plan in plans[-_MOST_FRAMES:]:
        now_ns = plan.stamp_ns
        (seen,) = episode.observations(cameras, (now_ns, now_ns + 1))
        assert isinstance(seen, Observation)
        plan, trajectory = (
            dataclasses.replace(plan, cameras=tuple(seen.cameras)),
            guarded.get(now_ns),
        )
        checked = relative(seen.ego.pose, trajectory.poses[2:41:2]) if trajectory else None
        thoughts = [thought for thought in record.thoughts if thought.stamp_ns <= now_ns]
        frames.append(
            {
                "seconds": (now_ns - episode.moments[0].ego.stamp_ns) / SECOND_NS,
                "speed_mps": seen.ego.forward_mps,
                "command": seen.command,
                "guard": trajectory and trajectory.mode,
                "objection": trajectory and trajectory.objection and trajectory.objection.message,
                "row": {"regions": [dataclasses.asdict(region) for region in plan.regions]},
                "answer": plan.answer,
                "thought": (episode.step_of(thoughts[-1].stamp_ns), vars(thoughts[-1]))
                if thoughts
                else None,
                "picture": picture(warps, episode, seen, plan, checked),
            }
        )
    return frames
