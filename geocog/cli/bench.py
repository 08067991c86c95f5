import argparse
import json

from geocog.bench import bench, bench_random
from geocog.bench.timing import Row
from geocog.models.designs import SIZES
from geocog.planners import open_bundle
from geocog.runtime import processor
from geocog.runtime.backends.registry import gpu_name

# Key, heading and format.
_COLUMNS = (
    ("ms", "mean ms", ".1f"),
    ("baseline_ms", "baseline", ".1f"),
    ("speedup", "speed-up", ".1f"),
    ("passes", "passes", ".1f"),
    ("identical", "identical", "d"),
    ("shift_m", "shift, m", ".3f"),
    ("l2_m", "L2, m", ".3f"),
    ("baseline_l2_m", "base L2", ".3f"),
)


def _print(rows: list[Row], source: str) -> None:
    hardware = gpu_name() or f"{processor.cores()} cores of {processor.name()}"
    print(f"{rows[0]['frames']} consecutive frames of {source}, {hardware}")
    columns = [column for column in _COLUMNS if any(r.get(column[0]) is not None for r in rows)]
    print(f"{'':34}{'back end':18}", *(f"{heading:>9}" for _, heading, _ in columns))
    for row in rows:
        cells = (
            "" if row.get(key) is None else format(row[key], style) for key, _, style in columns
        )
        print(f"{row['name']:34}{row['backend']:18}", *(f"{cell:>9}" for cell in cells))
    print("The baseline of geocot is two generate calls, and that of wcog is eager torch.")
    if (changed := rows[0].get("values_changed")) is not None:
        print(f"{changed:.0%} of an answer's values differ from the previous answer's.")
    if not rows[0]["trained"]:
        print("The weights are untrained, so L2 and the gain from drafts say nothing.")


def run(arguments: argparse.Namespace) -> None:
    drive = None
    if arguments.drive:
        # Here, so that a machine without the bag libraries can time drawn frames.
        from geocog.logs.sources import open_drive

        drive = open_drive(arguments.drive, arguments.scene, dict(arguments.topic))
    options = drive, arguments.frames, arguments.backend
    if arguments.bundle:
        rows = bench(open_bundle(arguments.bundle, arguments.planner), *options)
    else:
        planners = [arguments.planner] if arguments.planner else SIZES
        rows = [row for p in planners for row in bench_random(SIZES[p][arguments.size], *options)]
    if arguments.json:
        print(json.dumps(rows, indent=1))
    else:
        _print(rows, drive.name if drive else "a drawn street")
