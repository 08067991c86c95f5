"""What a trained planner does by itself: its own episodes, and its results on held-out scenes."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geocog.logs.drive import Drive
from geocog.metrics.displacement import known_mean, l2_m
from geocog.planners import Planner, WCogOptions, load_planner, open_bundle
from geocog.planners.constant_velocity import straight_on
from geocog.planners.selection import EXACT
from geocog.runtime.backends.registry import gpu_name
from geocog.runtime.bundle import WEIGHTS, Bundle, Validation
from geocog.scene.observation import Observation
from geocog_training.data.shards import Shard, thinned

_SCENES, _FRAMES_A_SCENE, _SPACING_S = 16, 8, 2.0
_TINY_BYTES = 50e6
# As on a slow computer. It halves the cost of an episode, and brings out more mistakes.
_PLAN_EVERY_S = 0.2


def _tiny(bundle: Path) -> bool:
    return (bundle / WEIGHTS).stat().st_size < _TINY_BYTES


@functools.lru_cache(1)
def _planner(bundle: Path) -> Planner:
    silent = open_bundle(bundle).manifest.model.planner == "wcog"
    # Every core drives. With a tiny model they would spend their time waiting for one GPU.
    backend = "onnx-fp32" if _tiny(bundle) else EXACT
    return load_planner(bundle, backend, WCogOptions(reasoning_period_s=0) if silent else None)


@dataclass(frozen=True)
class OwnDriving:
    """Without the guard, which would keep it from the states that it has to learn about."""

    bundle: Path

    def __call__(self, seed: int, scale: int) -> Drive:
        from geocog.sim.loop import Handicaps, drive
        from geocog.sim.stack import LocalStack
        from geocog.sim.world import World

        world = World(seed, scale)
        drive(world, LocalStack(_planner(self.bundle), None), Handicaps(latency_s=_PLAN_EVERY_S))
        return world.episode


def validate(bundle: Bundle, shards: Sequence[Shard]) -> Validation | None:
    """The planner as the nodes run it, on frames spread over some of the held-out scenes."""
    if not (scenes := [shard.recipe for shard in shards if shard.recipe.origin.reopens]):
        return None
    backend = "cuda-graphs-bf16" if gpu_name() and not _tiny(bundle.path) else "eager"
    planner, errors = load_planner(bundle, backend), []
    for recipe in (chosen := scenes[:: -(-len(scenes) // _SCENES)]):
        drive = recipe.origin.drive(recipe.scene.drive)
        planner.reset()
        frames = drive.observations(planner.cameras, recipe.scene.span, thinned(drive, _SPACING_S))
        for seen in itertools.islice(
            (f for f in frames if isinstance(f, Observation)), _FRAMES_A_SCENE
        ):
            plan = planner.plan(seen)
            paths = plan.poses, straight_on(seen.ego, plan.times_s)
            errors.append([l2_m(drive.track, seen.stamp_ns, plan.times_s, path) for path in paths])
    means = [known_mean(np.array([pair[side] for pair in errors])) for side in range(2)]
    if means[0] is None or means[1] is None:
        return None
    metrics = {"frames": len(errors), "l2_m": means[0], "constant_velocity_l2_m": means[1]}
    return Validation(drives=tuple(recipe.scene.name for recipe in chosen), metrics=metrics)
