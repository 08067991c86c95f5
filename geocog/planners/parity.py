"""Compiles a back end and compares it with eager torch. Runs as a process of its own."""

import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.selection import Verdict
from geocog.runtime.backends import registry
from geocog.runtime.backends.base import Backend
from geocog.runtime.bundle import Bundle
from geocog.scene.poses import Floats
from geocog.scene.synthetic import synthetic_observations

# On the mean total-variation distance between two back ends' choices of the next token.
LIMITS = {"fp32": 1e-3, "fp16": 0.01, "bf16": 0.05, "int8": 0.05}


@dataclass
class Trace:
    """The choices of a run. With `follow`, it makes that run's choices, so contexts stay equal."""

    follow: "Trace | None" = None
    probabilities: list[Floats] = field(default_factory=list)
    plan_ms: list[float] = field(default_factory=list)

    def __call__(self, logits: Floats) -> int:
        weights = np.exp(logits - logits.max())
        self.probabilities.append(weights / weights.sum())
        return int((self.follow or self).probabilities[len(self.probabilities) - 1].argmax())

    def distance(self, other: "Trace") -> float:
        pairs = zip(self.probabilities, other.probabilities, strict=True)
        return statistics.fmean(np.abs(a - b).sum() / 2 for a, b in pairs)


def trace(backend: Backend, follow: Trace | None = None) -> Trace:
    """Plan three drawn frames. A bundle holds no real ones: they would be its owner's footage."""
    planner, result = GeoCotPlanner(backend), Trace(follow)
    for observation in synthetic_observations(planner.cameras, frames=3, period_s=0.25):
        result.plan_ms.append(planner.plan(observation, result).latency_ms["total"])
    return result


def check(name: str, bundle: Bundle, folder: Path) -> Verdict:
    reference = trace(registry.create(registry.REFERENCE, bundle, folder))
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
