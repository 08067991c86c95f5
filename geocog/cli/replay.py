import argparse
import sys

from geocog.logs.sources import open_drive
from geocog.planners import WCogOptions
from geocog.replay.run import replay
from geocog.scene.errors import ConfigError
from geocog.scene.schema import validated


def run(arguments: argparse.Namespace) -> None:
    drive = open_drive(arguments.drive, arguments.scene, dict(arguments.topic))
    named = {"trajectory": arguments.trajectory, "reasoning_period_s": arguments.reasoning_period}
    given = {name: value for name, value in named.items() if value is not None}
    options = validated(WCogOptions, given, "options", ConfigError) if given else None
    how = arguments.backend, arguments.ros, options, arguments.composed
    report = replay(drive, arguments.bundle, arguments.out, *how)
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
