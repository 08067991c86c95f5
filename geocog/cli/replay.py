import argparse
import sys

from geocog.logs.sources import open_drive
from geocog.replay.run import replay


def run(arguments: argparse.Namespace) -> None:
    drive = open_drive(arguments.drive, arguments.scene, dict(arguments.topic))
    report = replay(drive, arguments.bundle, arguments.out, arguments.backend, arguments.ros)
    summary = report["summary"]
    for caveat in report["caveats"]:
        print(caveat)
    if summary["failed"]:
        index, row = next((i, row) for i, row in enumerate(report["frames"]) if row["fault"])
        print(f"geocog: frame {index} has no plan: {row['fault']['message']}", file=sys.stderr)
    print(
        f"{summary['frames']} frames, {summary['failed']} failed; "
        f"{summary['latency_ms']['total']['p50']:.0f} ms a plan on {report['backend']}"
    )
    if summary["l2_avg_m"] is not None:
        baseline = summary["constant_velocity_l2_avg_m"]
        print(f"mean L2 {summary['l2_avg_m']:.2f} m; constant velocity {baseline:.2f} m")
    print(f"report: {arguments.out / 'report.html'}")
