"""All of a run's scenes, split into those that train and those that are held out."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from geocog.models.config import PlannerConfig
from geocog.models.wcog.config import Normalisation, Scaling
from geocog.runtime import processor
from geocog.runtime.bundle import TrainingDrive
from geocog.runtime.workers import shared
from geocog.scene.errors import DriveError
from geocog_training.data.shards import Shard, ShardRecipe, builder

_log = logging.getLogger("geocog.training")
# Starting a worker takes about as long as building so many.
_FEW_SHARDS = 8


def held_out(recipes: Sequence[ShardRecipe], share: float) -> set[str]:
    """Groups of scenes, by a hash of their names: more data moves none from side to side.

    Of two or more groups, at least one is held out and one trains.
    """
    hashed = {
        name: int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big") / 2**32
        for name in {recipe.scene.group for recipe in recipes}
    }
    order = sorted(hashed, key=hashed.__getitem__)
    count = max(sum(value < share for value in hashed.values()), 1) if share else 0
    return set(order[: min(count, len(order) - 1)])


def build(recipes: Sequence[ShardRecipe], state: Any) -> list[Shard]:
    """Shared among the processes of `state`, or if there is one, among the cores."""
    left = [
        recipe for recipe in recipes[state.process_index :: state.num_processes] if not recipe.built
    ]
    workers = 1 if state.num_processes > 1 else min(processor.cores(), 1 + len(left) // _FEW_SHARDS)
    done = shared(builder, left, workers)
    for _ in tqdm(done, "reading", len(left), unit="scene", disable=None if left else True):
        pass
    state.wait_for_everyone()
    shards = [recipe.open() for recipe in recipes]
    for origin, own in itertools.groupby(shards, lambda shard: shard.recipe.origin):
        frames, faults = 0, list[str]()
        for shard in own:
            frames, faults = frames + len(shard), faults + shard.faults
        if not frames:
            cause = faults[0] if faults else "it has no frame with one step of future"
            raise DriveError(f"{origin.data.path} cannot be trained on: {cause}")
        if faults:
            _log.warning(
                "%s: %d frames are left out; the first: %s",
                origin.data.path,
                len(faults),
                faults[0],
            )
    return [shard for shard in shards if len(shard)]


def _driven(shards: Sequence[Shard]) -> list[Shard]:
    return [shard for shard in shards if not shard.recipe.origin.is_vqa]


def normalisation(shards: Sequence[Shard], config: PlannerConfig) -> Normalisation:
    """From at most 20,000 frames. Without labelled agents, others are taken to move as the ego."""
    if not (driven := _driven(shards)):
        raise DriveError("conversations alone cannot train a planner; add a drive to the data")
    every = 1 + sum(map(len, driven)) // 20_000
    records = np.concatenate([shard.records()[::every] for shard in driven])
    ego = [config.encode(record["poses"], record["motion"][-4:-2]) for record in records]
    others = records["futures"][records["categories"] >= 0]
    return Normalisation(
        motion=Scaling.of(records["motion"]),
        ego=Scaling.of(np.array(ego)),
        others=Scaling.of(others if len(others) else records["poses"]),
    )


def _joined(one: TrainingDrive, other: TrainingDrive) -> TrainingDrive:
    first_ns, last_ns = min(one.first_ns, other.first_ns), max(one.last_ns, other.last_ns)
    return one.model_copy(
        update={"frames": one.frames + other.frames, "first_ns": first_ns, "last_ns": last_ns}
    )


def described(shards: Sequence[Shard]) -> tuple[tuple[TrainingDrive, ...], tuple[float, float]]:
    """The drives and their range of speeds. Simulator seeds are listed as they were asked for."""
    drives: dict[str, list[TrainingDrive]] = {}
    speeds_mps: list[float] = []
    for shard in _driven(shards):
        records, path = shard.records(), str(shard.recipe.origin.data.path)
        speeds_mps += [records["ego"][:, 4].min(), records["ego"][:, 4].max()]
        name = path if path.startswith("sim:") else shard.recipe.scene.drive
        stamps = {"first_ns": records["stamp_ns"].min(), "last_ns": records["stamp_ns"].max()}
        found = TrainingDrive(name=name, frames=len(shard), simulated=shard.simulated, **stamps)
        drives.setdefault(name, []).append(found)
    joined = tuple(functools.reduce(_joined, parts) for parts in drives.values())
    return joined, (min(speeds_mps, default=0.0), max(speeds_mps, default=0.0))
