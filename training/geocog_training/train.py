"""Runs a recipe and writes its bundle."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm
from transformers import get_cosine_schedule_with_warmup

from geocog.logs.sources import open_drives
from geocog.models.factory import create_geocot
from geocog.models.geocot import GeoCot
from geocog.runtime.bundle import Bundle, Training, TrainingDrive, check_free, save_bundle
from geocog.scene.errors import ConfigError, DriveError, InferenceError
from geocog_training.recipe import Recipe, StageRecipe
from geocog_training.regions import LABELS
from geocog_training.samples import Sample, answer_loss, read_samples


def train(recipe: Recipe, out: Path) -> Bundle:
    if not recipe.data:
        raise ConfigError("the recipe names no data; add --data PATH")
    check_free(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    drives = [
        drive for data in recipe.data for drive in open_drives(data.path, data.scenes, data.topics)
    ]
    torch.manual_seed(recipe.seed)
    model = create_geocot(recipe.model).to("cuda" if torch.cuda.is_available() else "cpu")
    samples: list[Sample] = []
    seen = []
    for drive in drives:
        found = list(tqdm(read_samples(model, drive), drive.name, unit="frame", disable=None))
        if not found:
            raise DriveError(f"{drive.name} has no image with {recipe.model.step_s} s of future")
        samples += found
        seen.append(
            TrainingDrive(
                name=drive.name,
                frames=len(found),
                first_ns=found[0].stamp_ns,
                last_ns=found[-1].stamp_ns,
                simulated=drive.simulated,
            )
        )
    steps = sum(fit(model, samples, stage) for stage in recipe.stages)
    speeds = [sample.speed_mps for sample in samples]
    training = Training(
        drives=tuple(seen), steps=steps, speed_range_mps=(min(speeds), max(speeds)), labels=LABELS
    )
    return save_bundle(model, out, training)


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
