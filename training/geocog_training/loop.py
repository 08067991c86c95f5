"""The steps of one stage, on any number of processes."""

import contextlib
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import reduce
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from geocog.scene.errors import InferenceError
from geocog_training import checkpoints
from geocog_training.data.batches import Batch, Draws, Reader
from geocog_training.machine import Muon
from geocog_training.recipe import Recipe
from geocog_training.stages import Stage
from geocog_training.tasks.base import Task

_log = logging.getLogger("geocog.training")
_HELD_OUT_SAMPLES, _LOGGED_EVERY = 512, 20


def step_count(stage: Stage, samples: int) -> int:
    return stage.steps or math.ceil(stage.epochs * samples / stage.batch)


def _rate(stage: Stage, step: int, steps: int) -> float:
    """A linear rise, then half a cosine."""
    rising = round(stage.warmup * steps)
    share = (
        (step + 1) / rising
        if step < rising
        else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    )
    return stage.learning_rate * share


def optimisers(task: Task) -> list[torch.optim.Optimizer]:
    """Muon takes the matrices inside the networks. Tables, heads and vectors stay with AdamW."""
    stage, head = task.stage, task.model.backbone.output.weight
    linear = {
        m.weight for m in task.modules() if isinstance(m, nn.Linear) and min(m.weight.shape) >= 32
    }
    groups: dict[str, list[nn.Parameter]] = defaultdict(list)
    for name, weight in task.named_parameters():
        inner = stage.optimiser == "muon" and weight in linear and weight is not head
        # Decay would pull the queries' places to the middle of the map.
        decayed = weight.ndim > 1 and not name.endswith(".places")
        if weight.requires_grad:
            groups["muon" if inner else "decayed" if decayed else "plain"].append(weight)
    decays = {"decayed": stage.weight_decay, "plain": 0.0}
    rest = [{"params": groups[name], "weight_decay": decay} for name, decay in decays.items()]
    found: list[torch.optim.Optimizer] = [torch.optim.AdamW(rest, betas=(0.9, 0.95), fused=True)]
    if groups["muon"]:
        found.append(
            Muon(groups["muon"], weight_decay=stage.weight_decay, adjust_lr_fn="match_rms_adamw")
        )
    return found


class _Steps(torch.utils.data.Dataset[list[Batch]]):
    """For each step, this process's share of the batch, in pieces. A piece carries no shard."""

    def __init__(self, draws: Draws, read: Reader, task: Task, accelerator: Any) -> None:
        self._draws, self._read, self._stage, self._prepare = draws, read, task.stage, task.prepare
        self._rank, self._ranks = accelerator.process_index, accelerator.num_processes

    def places(self, step: int) -> list[list[int]]:
        """Samples of one kind go together, since they need the same padding.

        Only a lone process also cuts between kinds: FSDP needs as many pieces in each.
        """
        every = range(step * self._stage.batch, (step + 1) * self._stage.batch)
        own = sorted(every[self._rank :: self._ranks], key=self._draws.kind)
        size = self._stage.micro_batch or len(own)
        kinds = [list(alike) for _, alike in itertools.groupby(own, self._draws.kind)]
        runs = kinds if self._ranks == 1 else [own]
        return [one[at : at + size] for one in runs for at in range(0, len(one), size)]

    def __getitem__(self, step: int) -> list[Batch]:
        pieces = [self._read([self._draws[place] for place in own]) for own in self.places(step)]
        for piece in pieces:
            piece.prepared, piece.items = self._prepare(piece), ()
            if piece.earlier:
                piece.earlier.items = ()
        return pieces

    def whole(self, step: int, pieces: Sequence[Batch]) -> Sequence[Batch]:
        for piece, own in zip(pieces, self.places(step), strict=True):
            piece.items = [self._draws[place] for place in own]
        return pieces


@torch.no_grad()
def held_out_metrics(
    task: Any, stage: Stage, draws: Draws, read: Reader, device: Any
) -> dict[str, float]:
    """On the same samples every time, and in every process."""
    values, size = defaultdict(list), stage.micro_batch or stage.batch
    places = range(min(len(draws), _HELD_OUT_SAMPLES))
    for start in places[::size]:
        for name, found in task(
            read([draws[p] for p in places[start : start + size]]).to(device)
        ).items():
            values[name].append(found.float())
    means = {name: torch.cat(found).nanmean().item() for name, found in values.items()}
    return {name: mean for name, mean in means.items() if math.isfinite(mean)}


def fit(
    task: Task,
    draws: tuple[Draws, Draws],
    read: Reader,
    recipe: Recipe,
    accelerator: Any,
    folder: Path,
) -> tuple[dict[str, torch.Tensor], int, list[dict[str, float]]]:
    """From the last checkpoint in `folder`. `draws` are those to learn from and the held-out ones.

    Returns the task's weights, the number of steps, and the held-out metrics before and after.
    """
    stage, device, main = task.stage, accelerator.device, accelerator.is_main_process
    wrapped, *steppers = accelerator.prepare(task, *optimisers(task))
    metrics = [held_out_metrics(wrapped, stage, draws[1], read, device)]
    steps, first = step_count(stage, len(draws[0])), checkpoints.load(accelerator, folder)
    if first:
        _log.info("%s: resuming at step %d of %d", stage.task, first, steps)
    source = _Steps(draws[0], read, task, accelerator)
    # Forked, so that loaders have the task's tokenizer and grammars without a copy of its weights.
    workers: dict[str, Any] = {"num_workers": recipe.loaders, "multiprocessing_context": "fork"}
    loader = DataLoader(
        source,
        None,
        sampler=range(first, steps),
        collate_fn=list,
        **(workers if recipe.loaders else {}),
    )
    board, saved = SummaryWriter(str(folder), purge_step=first) if main else None, time.monotonic()
    progress = tqdm(
        desc=stage.task, total=steps, initial=first, unit="step", mininterval=5, disable=not main
    )
    with progress, board or contextlib.nullcontext():
        for step, pieces in enumerate(loader, first):
            for piece in source.whole(step, pieces):
                with (
                    contextlib.nullcontext()
                    if piece is pieces[-1]
                    else accelerator.no_sync(wrapped)
                ):
                    found = wrapped(piece.to(device))
                    # Processes average their gradients, whatever their shares of the batch.
                    accelerator.backward(
                        found["loss"].sum() * accelerator.num_processes / stage.batch
                    )
            if not math.isfinite(accelerator.clip_grad_norm_(wrapped.parameters(), 1.0)):
                raise InferenceError(
                    f"{stage.task}: the loss is no longer finite; lower learning_rate"
                )
            for stepper in steppers:
                for group in stepper.param_groups:
                    group["lr"] = _rate(stage, step, steps)
                stepper.step()
                stepper.zero_grad()
            if board and step % _LOGGED_EVERY == 0:
                means = {name: values.detach().nanmean().item() for name, values in found.items()}
                progress.set_postfix(means, refresh=False)
                for name, mean in means.items():
                    board.add_scalar(f"{stage.task}/{name}", mean, step)
            progress.update()
            due = torch.tensor(
                float(time.monotonic() - saved >= recipe.checkpoint_s), device=device
            )
            if reduce(due, "sum") and step + 1 < steps:
                checkpoints.save(accelerator, folder, step + 1)
                saved = time.monotonic()
        metrics.append(held_out_metrics(wrapped, stage, draws[1], read, device))
        for step, held in zip((0, steps), metrics, strict=True):
            for name, mean in held.items() if board else ():
                assert board
                board.add_scalar(f"{stage.task}/held_out_{name}", mean, step)
    return accelerator.get_state_dict(wrapped), steps, metrics
