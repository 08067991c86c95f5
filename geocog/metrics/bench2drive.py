"""Bench2Drive's Driving Score and Success Rate, from its leaderboard's result files."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geocog.scene.errors import DriveError

ROUTES = 220
_HARMLESS = "min_speed_infractions"


def result_files(path: Path) -> list[Path]:
    """The file itself, or those of a folder that parallel evaluators have written."""
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    return [f for f in files if f.suffix == ".json" and b'"_checkpoint"' in f.read_bytes()]


def scores(files: Sequence[Path]) -> dict[str, Any]:
    """Both are out of all 220 routes, so a missing one counts as zero."""
    routes: dict[str, tuple[float, bool, list[str]]] = {}
    for file in files:
        try:
            for record in json.loads(file.read_bytes())["_checkpoint"]["records"]:
                faults = [k for k, v in record["infractions"].items() for _ in v if k != _HARMLESS]
                success = record["status"] in ("Completed", "Perfect") and not faults
                result = float(record["scores"]["score_composed"]), success, faults
                if routes.setdefault(record["route_id"], result) != result:
                    raise DriveError(
                        f"{record['route_id']} has two results, one in {file}; keep one"
                    )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DriveError(f"{file} is not a leaderboard result: {error!r}") from None
    if len(routes) > ROUTES:
        raise DriveError(f"there are results of {len(routes)} routes, and Bench2Drive has {ROUTES}")
    return {
        "routes": len(routes),
        "missing_routes": ROUTES - len(routes),
        "driving_score": sum(score for score, _, _ in routes.values()) / ROUTES,
        "success_rate": sum(success for _, success, _ in routes.values()) / ROUTES,
        "infractions": dict(Counter(k for *_, faults in routes.values() for k in faults)),
    }
