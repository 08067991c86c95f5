"""What a run will cost, from timing each of its stages on one scene."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import torch

from geocog.cache import cache_root
from geocog.scene.errors import ConfigError
from geocog_training.data.batches import Draws, Reader
from geocog_training.data.shards import Shard, ShardRecipe
from geocog_training.features import FeatureCache, split_needs
from geocog_training.loop import step_count
from geocog_training.recipe import Recipe
from geocog_training.tasks.base import Feature, Task

_PROBED_BATCH, _TRIED_SCENES = 16, 20
# Gradients, and Adam's two moments.
_BYTES_A_TRAINED_WEIGHT = 12


@dataclass
class Estimate:
    """`probes` has one scene of each entry of the data, and how many scenes it stands for."""

    probes: list[tuple[Shard, int]] = field(default_factory=list)
    seconds: float = 0.0
    memory_bytes: int = 0
    cache_bytes: int = 0
    run_bytes: int = 0
    _counted: set[Feature] = field(default_factory=set)

    def add_data(self, recipes: Sequence[ShardRecipe]) -> None:
        started, missing = time.monotonic(), [recipe for recipe in recipes if not recipe.built]
        first = (missing or recipes)[:_TRIED_SCENES]
        for tried, recipe in enumerate(first, 1):
            if len(shard := recipe.open()) or tried == len(first):
                self.probes.append((shard, len(recipes)))
                self.seconds += (time.monotonic() - started) / tried * max(len(missing) - tried, 0)
                size = sum(
                    (shard.folder / n).stat().st_size for n in ("records", "images", "truth")
                )
                self.cache_bytes += size * len(missing)
                return

    def add_stage(self, task: Task, recipe: Recipe, accelerator: Any) -> None:
        stage, shards = task.stage, [shard for shard, _ in self.probes]
        if not (draws := Draws(shards, stage.kinds, [0])):
            return
        samples = sum(len(Draws([shard], stage.kinds, [0])) * count for shard, count in self.probes)
        frames = sum(len(shard) * count for shard, count in self.probes)
        piece = min(stage.micro_batch or stage.batch, -(-stage.batch // accelerator.num_processes))
        size, (features, arrays) = (
            min(piece, _PROBED_BATCH),
            split_needs(task, recipe.cache_features),
        )
        read = Reader(sorted({"images", *arrays}), memory_s=task.memory_s)
        cache, kept = FeatureCache(task.to(accelerator.device).model, accelerator, False), {}

        def count(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        # The first round pays for all that is done once.
        for places in [range(size)] * 2:
            batch, started = read([draws[place] for place in places]), time.monotonic()
            batch.tensors |= (stored := cache.compute(features, batch))
            caching_s = time.monotonic() - started
            if batch.earlier:
                batch.earlier.tensors |= stored
            kept.clear()
            with (
                accelerator.autocast(),
                torch.autograd.graph.saved_tensors_hooks(count, lambda t: t),
            ):
                loss = task(batch.to(accelerator.device))["loss"].sum()
            loss.backward()
            loss.item()
            stepping_s = time.monotonic() - started - caching_s
        task.zero_grad()
        drawn = step_count(stage, round(samples * (1 - recipe.validation))) * stage.batch
        fresh = [
            f
            for f in features
            if not any(shards[0].folder.glob(f"{f.name}-*")) and f not in self._counted
        ]
        self.cache_bytes += frames * sum(stored[feature.name][0].nbytes for feature in fresh)
        self._counted |= {*fresh}
        total_s = caching_s * frames * bool(fresh) + stepping_s * drawn
        self.seconds += total_s / size / accelerator.num_processes
        weights = {
            weight.untyped_storage().data_ptr(): weight.nbytes for weight in task.parameters()
        }
        trained = _BYTES_A_TRAINED_WEIGHT * sum(
            w.numel() for w in task.parameters() if w.requires_grad
        )
        passing = sum(nbytes for at, nbytes in kept.items() if at not in weights) * piece // size
        self.memory_bytes = max(self.memory_bytes, sum(weights.values()) + trained + passing)
        self.run_bytes = max(self.run_bytes, 2 * trained) + sum(weights.values())

    def __str__(self) -> str:
        time_taken = (
            f"{self.seconds / 3600:.1f} h"
            if self.seconds > 5400
            else f"{self.seconds / 60:.0f} min"
        )
        return (
            f"about {time_taken}, {self.memory_bytes / 1e9:.1f} GB of memory for the model, and "
            f"{self.cache_bytes / 1e9:.1f} GB more in {cache_root()} "
            f"and {self.run_bytes / 1e9:.1f} GB of checkpoints"
        )

    def check(self, run: Path, device: torch.device, sharded: bool) -> None:
        """Refuses a run that cannot fit."""
        on_gpu = device.type == "cuda"
        memory = torch.cuda.mem_get_info(device)[1] if on_gpu else psutil.virtual_memory().total
        if self.memory_bytes > memory and not sharded:
            raise ConfigError(
                f"the run needs {self}; set a smaller micro_batch or lora, or use FSDP"
            )
        for folder, needed in (cache_root(), self.cache_bytes), (run, self.run_bytes):
            if needed > shutil.disk_usage(folder).free:
                raise ConfigError(
                    f"{folder} has too little room: the run needs {self}; set GEOCOG_CACHE, "
                    "cache_features=false, or a larger every_s"
                )
