"""Times GeoCoTDrive beside the two-call baseline, with and without drafts."""

import itertools
import statistics
from collections.abc import Mapping, Sequence

import torch

from geocog.bench.baseline import TwoCallBaseline
from geocog.bench.timing import Row, details, race, timing
from geocog.logs.drive import Drive
from geocog.models.geocot.model import GeoCot
from geocog.models.template import Template, parse
from geocog.planners.geocot import GeoCotPlanner
from geocog.runtime.backends.base import Backend
from geocog.runtime.backends.registry import gpu_name
from geocog.runtime.bundle import Bundle
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan


def _changed(answer: Template, plans: Sequence[Plan]) -> float | None:
    """The share of an answer's values that differ from the previous answer's."""
    pairs = itertools.pairwise(parse(answer, plan.answer) for plan in plans)
    changes = [before[name] != after[name] for before, after in pairs for name in before]
    return statistics.fmean(changes) if changes else None


def bench_geocot(
    bundle: Bundle,
    backends: Mapping[str, Backend],
    drive: Drive | None,
    frames: Sequence[Observation],
) -> list[Row]:
    # The released code runs in bf16 on a GPU.
    device, dtype = ("cuda", torch.bfloat16) if gpu_name() else ("cpu", torch.float32)
    model = bundle.load_model(dtype)
    assert isinstance(model, GeoCot)
    planners = {
        name + suffix: GeoCotPlanner(backend, drafting=not suffix)
        for name, backend in backends.items()
        for suffix in ("", "/no-draft")
    }
    baseline, results = race(TwoCallBaseline(model, device, dtype), planners, frames)
    return [
        timing(name, planners[name].backend, plans, baseline)
        | details(drive, plans, baseline)
        | {
            "identical": sum(a.answer == b.answer for a, b in zip(plans, baseline, strict=True)),
            "values_changed": _changed(model.config.grounding + model.config.trajectory, plans),
        }
        for name, plans in results.items()
    ]
