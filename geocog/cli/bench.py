import argparse
import json
import os

from geocog.bench.geocot import bench_geocot, bench_random
from geocog.models.designs import SIZES
from geocog.planners.selection import processor_name
from geocog.runtime.backends.registry import gpu_name
from geocog.runtime.bundle import Bundle


def run(arguments: argparse.Namespace) -> None:
    drive = None
    if arguments.drive:
        # Here, so that a machine without the bag libraries can time drawn frames.
        from geocog.logs.sources import open_drive

        drive = open_drive(arguments.drive, arguments.scene, dict(arguments.topic))
    options = drive, arguments.frames, arguments.backend
    if arguments.bundle:
        rows = bench_geocot(Bundle.open(arguments.bundle), *options)
    else:
        rows = bench_random(SIZES[arguments.size], *options)
    if arguments.json:
        print(json.dumps(rows, indent=1))
        return
    first = rows[0]
    hardware = gpu_name() or f"{len(os.sched_getaffinity(0))} cores of {processor_name()}"
    source = drive.name if drive else "a drawn street"
    print(f"{first['frames']} consecutive frames of {source}, {hardware}")
    print(f"{'':34}{'mean ms':>9}{'speed-up':>10}{'passes':>8}{'identical':>11}{'L2, m':>8}")

    def line(name: str, ms: float, passes: float, identical: str, l2_m: float | None) -> None:
        ratio, error = first["baseline_ms"] / ms, "" if l2_m is None else f"{l2_m:.3f}"
        print(f"{name:34}{ms:9.1f}{ratio:9.1f}x{passes:8.1f}{identical:>11}{error:>8}")

    line(
        "two generate calls",
        first["baseline_ms"],
        first["baseline_passes"],
        "",
        first["baseline_l2_m"],
    )
    for row in rows:
        name = row["backend"] + (", no draft" if row["name"].endswith("/no-draft") else "")
        line(name, row["ms"], row["passes"], f"{row['identical']}/{row['frames']}", row["l2_m"])
    if (changed := first["values_changed"]) is not None:
        print(f"{changed:.0%} of an answer's values differ from the previous answer's.")
    if not first["trained"]:
        print("The weights are untrained: only the rows without a draft hold for a trained model.")
