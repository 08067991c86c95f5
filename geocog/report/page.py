"""Renders a report as one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from geocog.metrics.displacement import known_mean
from geocog.report.pictures import points
from geocog.scene.poses import SECOND_NS

_CHART = (560, 150)


def _chart(
    seconds: Sequence[float], series: Mapping[str, Sequence[float | None]]
) -> dict[str, Any]:
    values = {name: np.array(numbers, float) for name, numbers in series.items()}
    top = max(1e-3, *(np.nanmax(numbers, initial=0) for numbers in values.values()))
    x = np.array(seconds) / max(*seconds, 1e-3) * _CHART[0]
    lines = {
        name: points(np.column_stack([x, (1 - y / top) * _CHART[1]])[np.isfinite(y)])
        for name, y in values.items()
    }
    return {"top": top, "end_s": max(seconds), "lines": lines}


def write_page(report: Mapping[str, Any], pictures: Mapping[int, Any], path: Path) -> None:
    rows = report["frames"]
    seconds = [(row["stamp_ns"] - rows[0]["stamp_ns"]) / SECOND_NS for row in rows]
    errors = {
        name: [known_mean(np.array(row[key], float)) for row in rows]
        for name, key in (("baseline", "constant_velocity_l2_m"), ("plan", "l2_m"))
    }
    latency = {"plan": [row.get("latency_ms", {}).get("total") for row in rows]}
    # For each frame, the latest one with reasoning, or -1.
    thoughts = np.maximum.accumulate([i if "reasoning" in r else -1 for i, r in enumerate(rows)])
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["metres"] = lambda value: "n/a" if value is None else f"{value:.2f} m"
    page = environment.get_template("replay.html.j2").render(
        **report,
        pictures=pictures,
        seconds=seconds,
        thoughts=thoughts,
        errors=errors,
        charts={
            "L2 of each plan, m": _chart(seconds, errors),
            "Latency, ms": _chart(seconds, latency),
        },
    )
    path.write_text(page, encoding="utf-8")
