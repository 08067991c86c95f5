"""Runs a recipe and writes its bundle."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from tqdm import tqdm
from transformers import get_cosine_schedule_with_warmup

from geocog.logs.drive import Drive
from geocog.logs.sources import open_drives
from geocog.models.factory import Model, create_geocot, create_wcog
from geocog.models.geocot.model import GeoCot
from geocog.models.stages import place
from geocog.runtime.bundle import Bundle, Training, TrainingDrive, check_free, save_bundle
from geocog.scene.errors import ConfigError, DriveError, InferenceError
from geocog_training.futures import Future, normalisation, read_futures
from geocog_training.recipe import GeoCotRecipe, StageRecipe, WCogRecipe
from geocog_training.samples import Sample, answer_loss, read_samples

LABELS = "regions projected from the drives' boxes by rule; trajectories as driven"

T = TypeVar("T")


def train(recipe: GeoCotRecipe | WCogRecipe, out: Path) -> Bundle:
    if not recipe.data:
        raise ConfigError("the recipe names no data; add --data PATH")
    check_free(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    drives = [drive for data in recipe.data for drive in open_drives(data.path, data.selection)]
    torch.manual_seed(recipe.seed)
    model: Model
    if isinstance(recipe, WCogRecipe):
        futures = _read(drives, lambda drive: read_futures(recipe.model, drive))
        model = create_wcog(recipe.model, normalisation([*itertools.chain(*futures)]))
        training = _record(drives, futures, 0, "none: the drives gave only the normalisation")
    else:
        wide = recipe.model.model_copy(update={"dtype": "float32"})
        model = geocot = create_geocot(wide).to("cuda" if torch.cuda.is_available() else "cpu")
        chains = _read(drives, lambda drive: read_samples(geocot, drive))
        steps = sum(fit(geocot, [*itertools.chain(*chains)], stage) for stage in recipe.stages)
        training = _record(drives, chains, steps, LABELS)
    place(model, "cpu", getattr(torch, recipe.model.dtype))
    return save_bundle(model, out, training)


def _record(
    drives: Sequence[Drive], samples: Sequence[Sequence[Sample | Future]], steps: int, labels: str
) -> Training:
    seen = tuple(
        TrainingDrive(
            name=drives[index].name,
            frames=len(found),
            first_ns=found[0].stamp_ns,
            last_ns=found[-1].stamp_ns,
            simulated=drives[index].simulated,
        )
        for index, found in enumerate(samples)
    )
    speeds = [sample.speed_mps for found in samples for sample in found]
    return Training(
        drives=seen, steps=steps, speed_range_mps=(min(speeds), max(speeds)), labels=labels
    )


def _read(drives: Sequence[Drive], reader: Callable[[Drive], Iterator[T]]) -> list[list[T]]:
    samples = []
    for drive in drives:
        samples.append(list(tqdm(reader(drive), drive.name, unit="frame", disable=None)))
        if not samples[-1]:
            raise DriveError(f"{drive.name} has no frame with one step of future")
    return samples


def fit(model: GeoCot, samples: Sequence[Sample], stage: StageRecipe) -> int:
    """Train the language model and the projector; return the number of steps."""
    device = model.geometry.places.device.type
    narrow = torch.cuda.is_bf16_supported() if device == "cuda" else _cpu_has_bf16()
    model.backbone.vision.requires_grad_(False)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(
        parameters, stage.learning_rate, (0.9, 0.95), weight_decay=stage.weight_decay, fused=True
    )
    steps = stage.epochs * math.ceil(len(samples) / stage.batch)
    schedule = get_cosine_schedule_with_warmup(optimiser, round(stage.warmup * steps), steps)
    with tqdm(total=steps, desc=stage.task, unit="step", mininterval=5) as progress:
        for _ in range(stage.epochs):
            for batch in torch.randperm(len(samples)).split(stage.batch):
                with torch.autocast(device, torch.bfloat16, enabled=narrow):
                    loss, accuracy = answer_loss(model, [samples[index] for index in batch])
                if not loss.isfinite():
                    raise InferenceError("the loss is no longer finite; lower learning_rate")
                loss.backward()
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                progress.set_postfix(loss=loss.item(), accuracy=accuracy.item(), refresh=False)
                progress.update()
    return steps


def _cpu_has_bf16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())
