"""Compiles a back end and compares it with eager torch. Runs as a process of its own."""

import contextlib
import gc
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from geocog.models.geocot.config import GeoCotConfig
from geocog.planners.base import Thought
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.perception import Perceiver
from geocog.planners.selection import Verdict
from geocog.planners.wcog import WCogOptions, WCogPlanner
from geocog.runtime.backends import registry
from geocog.runtime.backends.base import Array, Backend, Runner
from geocog.runtime.backends.cuda import EagerCuda
from geocog.runtime.bundle import Bundle
from geocog.scene.poses import Floats
from geocog.scene.synthetic import synthetic_observations
from geocog.scene.views import VirtualCamera, Warp

LIMITS = {"fp32": 1e-3, "fp16": 0.01, "bf16": 0.05, "int8": 0.05, "int4": 0.05}
# Features between stages may differ this many times more than what is decided on.
_FEATURE_SLACK = 3
_WORDS = 8


@dataclass
class Trace:
    """What a run's decisions were taken on. With `follow`, it goes on with that run's values.

    So both runs keep the same tokens and tracks, and errors add up only along the way through the
    networks, as they do in use.
    """

    follow: "Trace | None" = None
    values: list[Floats] = field(default_factory=list)
    kinds: list[tuple[object, ...]] = field(default_factory=list)
    plan_ms: list[float] = field(default_factory=list)

    def record(self, values: Floats, *kind: object) -> Floats:
        self.values.append(values)
        self.kinds.append(kind)
        return (self.follow or self).values[len(self.values) - 1]

    def choose(self, logits: Floats) -> int:
        weights = np.exp(logits - logits.max())
        return int(self.record(weights / weights.sum()).argmax())

    def distance(self, reference: "Trace") -> float:
        """The mean relative L1 distance, for the kind of value where it is largest.

        Between probabilities, that is their total variation.
        """
        distances = defaultdict(list)
        for kind, a, b in zip(self.kinds, self.values, reference.values, strict=True):
            distances[kind].append(np.abs(a - b).sum() / max((np.abs(a) + np.abs(b)).sum(), 1e-9))
        return max(
            statistics.fmean(found) / (_FEATURE_SLACK if "stage" in kind else 1)
            for kind, found in distances.items()
        )


class _WatchedRunner(Runner):
    def __init__(self, runner: Runner, watch: Callable[[int, Array], object]) -> None:
        self.spec, self._runner, self._watch = runner.spec, runner, watch

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        outputs = self._runner(*inputs)
        for index, output in enumerate(outputs):
            self._watch(index, output)
        return outputs

    def repeat(self, state: Array, schedule: Array, *fixed: Array) -> Array:
        self._watch(0, last := self._runner.repeat(state, schedule, *fixed))
        return last

    def buffer(self, name: str) -> Array:
        return self._runner.buffer(name)

    def clear(self) -> None:
        self._runner.clear()


class _Watched(Backend):
    """Records what each stage returns, and all that is brought to the host to be decided on."""

    def __init__(self, backend: Backend, trace: Trace) -> None:
        super().__init__(backend.name, backend.precision, backend.bundle, backend.folder)
        self._backend, self._trace, self.token_cost = backend, trace, backend.token_cost

    def stage(self, name: str) -> Runner:
        def watch(index: int, output: Array) -> None:
            self._trace.record(self._backend.host(output), "stage", name, index)

        return _WatchedRunner(self._backend.stage(name), watch)

    def put(self, array: Array) -> Array:
        return self._backend.put(array)

    def stack(self, arrays: Sequence[Array]) -> Array:
        return self._backend.stack(arrays)

    def warp(self, camera: VirtualCamera) -> Warp:
        return self._backend.warp(camera)

    def host(self, array: Array) -> Floats:
        return self._trace.record(self._backend.host(array), *array.shape)


class _Enough(Exception):
    pass


def _some_words(thought: Thought | None) -> None:
    calls = itertools.count()

    def pause() -> None:
        if next(calls) == 2 * _WORDS:
            raise _Enough

    with contextlib.suppress(_Enough):
        if thought:
            thought(pause)


def trace(backend: Backend, follow: Trace | None = None) -> Trace:
    """Plan three drawn frames. A bundle holds no real ones: they would be its owner's footage."""
    result, config = Trace(follow), backend.bundle.manifest.model
    frames = synthetic_observations(config.cameras, frames=3, period_s=0.5)
    if isinstance(config, GeoCotConfig):
        geocot = GeoCotPlanner(backend)
        result.plan_ms = [geocot.plan(f, result.choose).latency_ms["total"] for f in frames]
        return result
    watched = _Watched(backend, result)
    wcog = WCogPlanner(watched, Perceiver(watched), WCogOptions())
    for frame in frames:
        wcog.plan(frame)
    _some_words(wcog.thought())
    # Timed apart, since watching copies every output.
    del wcog
    wcog = WCogPlanner(backend, Perceiver(backend), WCogOptions(reasoning_period_s=0))
    result.plan_ms = [wcog.plan(frame).latency_ms["total"] for frame in frames[:2]]
    return result


def _reference(name: str, bundle: Bundle, folder: Path) -> Trace:
    """For a GPU's back end, on that GPU if it has room: a large model takes minutes on a CPU."""
    if name in registry.GPU:
        with (
            contextlib.suppress(torch.OutOfMemoryError),
            torch.backends.cudnn.flags(True, allow_tf32=False),
        ):
            return trace(EagerCuda(registry.REFERENCE, "fp32", bundle, folder))
    _release()
    return trace(registry.create(registry.REFERENCE, bundle, folder))


def _release() -> None:
    """The reference's model holds cycles, and may be half of the memory."""
    gc.collect()
    torch.cuda.empty_cache()


def check(name: str, bundle: Bundle, folder: Path) -> Verdict:
    reference = _reference(name, bundle, folder)
    _release()
    backend = registry.create(name, bundle, folder)
    backend.compile()
    result = trace(backend, reference)
    return Verdict(
        backend=name,
        distance=result.distance(reference),
        limit=LIMITS[backend.precision],
        plan_ms=min(result.plan_ms),
        reference_ms=min(reference.plan_ms),
        file_sizes={path.name: path.stat().st_size for path in folder.iterdir()},
    )


if __name__ == "__main__":
    check(sys.argv[1], Bundle.open(sys.argv[2]), Path(sys.argv[3])).write(Path(sys.argv[3]))
