"""A training step with cached features, beside a plain `transformers` step on the same samples."""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from geocog.bench.timing import Row
from geocog.models.designs import Design, GeoCotDesign
from geocog.models.factory import create_model
from geocog_training.data.batches import Batch, Draws, Reader
from geocog_training.data.frames import Format
from geocog_training.data.shards import Origin
from geocog_training.features import FeatureCache, split_needs
from geocog_training.loop import optimisers
from geocog_training.machine import accelerated, fast_attention
from geocog_training.recipe import Data
from geocog_training.stages import Chain, Vlm
from geocog_training.tasks.language import Lesson
from geocog_training.tasks.registry import create_task

_BATCH, _LOADED = 4, 64


def _plain_loss(model: Any, batch: Batch, lessons: list[Lesson], features: Tensor) -> Tensor:
    """The library's own forward pass and loss, over the whole vocabulary at every place."""
    tokens = torch.zeros(len(lessons), max(len(one.tokens) for one in lessons), dtype=torch.int64)
    labels = torch.full_like(tokens, -100)
    for row, lesson in enumerate(lessons):
        tokens[row, : len(lesson.tokens)] = torch.tensor(lesson.tokens)
        places = [at for at, _, _ in lesson.taught]
        labels[row, places] = tokens[row, places]
    embeddings = model.backbone.embed(tokens.to(batch.device), features)
    return model.backbone.model(
        inputs_embeds=embeddings, labels=labels.to(batch.device), use_cache=False
    ).loss


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - started)


def bench_training(design: Design, steps: int) -> list[Row]:
    """The language stage, with random weights on simulator frames. The two sides take turns."""
    torch.manual_seed(0)
    model = create_model(design.model_copy(update={"pretrained": False, "dtype": "float32"}))
    geocot = isinstance(design, GeoCotDesign)
    stage = Chain(task="chain") if geocot else Vlm(task="vlm", mixture={"trajectory": 1})
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict("os.environ", {"GEOCOG_CACHE": scratch}),
        accelerated("auto") as state,
    ):
        origin = Origin(Data(path=Path("sim:2"), every_s=4), Format.of(design, False))
        shards, task = [origin.shards()[0].open()], create_task(model, stage, 0).to(state.device)
        (stepper,), draws = optimisers(task), Draws(shards, stage.kinds, [0])
        cached = Reader(
            (), FeatureCache(model, state, False).fill(split_needs(task, True)[0], shards)
        )
        plain, device = Reader(["images"]), state.device.type

        def step(read: Reader, first: int) -> None:
            batch = read([draws[first + place] for place in range(_BATCH)]).to(state.device)
            with state.autocast():
                if read is cached:
                    with fast_attention(state):
                        loss = task(batch)["loss"].mean()
                else:
                    loss = _plain_loss(model, batch, *task.lessons(batch)[:2])  # type: ignore[operator]
            loss.backward()
            stepper.step()
            stepper.zero_grad()

        turns = (
            [functools.partial(step, r, i * _BATCH) for r in (cached, plain)]
            for i in range(steps + 1)
        )
        times = [list(map(_timed, pair)) for pair in turns]
        ours, theirs = map(statistics.fmean, zip(*times[1:], strict=True))
        load_ms = _timed(
            lambda: [cached([draws[i] for i in range(_BATCH)]) for _ in range(_LOADED)]
        )
    row = {"name": f"{model.config.planner}/training step", "backend": device}
    rate = {"batch": _BATCH, "loader_samples_per_s": 1e3 * _BATCH * _LOADED / load_ms}
    return [row | {"ms": ours, "baseline_ms": theirs, "speedup": theirs / ours} | rate]
