"""The protocols that a report names, and its tables of them."""

from collections.abc import Mapping
from typing import Any

from geocog.metrics.intervals import Mean, interval
from geocog.replay.judge import PLANNER

RIVAL = "against"

_NUSCENES = "nuScenes, {} protocol: {}. Means of 1, 2 and 3 s; ego status is an input."
PROTOCOLS = {
    "two-stage": "NAVSIM v2, two-stage EPDMS in reactive traffic.",
    "pdms": "NAVSIM v1, PDMS. A failed scene scores 0.",
    "epdms": "NAVSIM v2, EPDMS of single scenes, with the human filter. A failed scene scores 0.",
    "driven": "Distance from the driven path, over every planned point that the recording reaches.",
    "st-p3": _NUSCENES.format("ST-P3 (VAD)", "running means, 0.5 m cells"),
    "uniad": _NUSCENES.format("UniAD", "values at each horizon, 0.5 m cells, all samples"),
    "bev-planner": _NUSCENES.format("BEV-Planner", "running L2, any hit so far, 0.1 m cells"),
    "omnidrive": _NUSCENES.format("OmniDrive", "running L2, any hit so far, 0.1 m cells"),
    "map-mask": "The rear axle leaves nuScenes' map mask, which includes pavements. No paper's.",
    "perception": "Regions against the rule's; vehicles within 30 m, and futures, matched to 2 m.",
}


def tables(means: Mapping[str, Mapping[str, Mean]]) -> dict[str, Any]:
    """By protocol, metric and candidate: `mean`, its 95% `interval`, and maybe `by_time`.

    With a rival, `difference` is the planner less the rival on the same frames.
    """
    found: dict[str, Any] = {name: {} for name in PROTOCOLS}
    for key in dict.fromkeys(key for metrics in means.values() for key in metrics):
        protocol, metric = key.split("/")
        sides = {n: m[key] for n, m in means.items() if key in m and m[key].value is not None}
        cells = {
            name: {"mean": mean.value, "interval": interval(mean.groups)}
            | (
                {"by_time": mean.by_column}
                if protocol != "perception" and len(mean.by_column) > 1
                else {}
            )
            for name, mean in sides.items()
        }
        if {PLANNER, RIVAL} <= sides.keys():
            spread = interval(sides[PLANNER].groups, sides[RIVAL].groups)
            ours, theirs = (sides[name].value or 0.0 for name in (PLANNER, RIVAL))
            cells["difference"] = {"mean": ours - theirs, "interval": spread}
        if cells:
            found[protocol][metric] = cells
    return {name: {"title": PROTOCOLS[name], "metrics": m} for name, m in found.items() if m}
