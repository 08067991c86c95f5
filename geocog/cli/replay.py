import argparse
import functools
import sys

from geocog.cli.options import selection
from geocog.logs.navsim.submission import read_team
from geocog.logs.sources import open_source
from geocog.planners import WCogOptions
from geocog.replay.run import check_replaceable, contender, replay
from geocog.replay.sharing import launch_state
from geocog.safety.checks import Limits
from geocog.scene.errors import ConfigError
from geocog.scene.schema import validated


def run(arguments: argparse.Namespace) -> None:
    launch_state()
    source = open_source(arguments.drive, selection(arguments))
    # Mistakes first: choosing a back end may take minutes.
    _ = source.scenes
    check_replaceable(arguments.out)
    team = read_team(arguments.submission) if arguments.submission else None
    named = {"trajectory": arguments.trajectory, "reasoning_period_s": arguments.reasoning_period}
    given = {name: value for name, value in named.items() if value is not None}
    options = validated(WCogOptions, given, "options", ConfigError) if given else None
    alike = functools.partial(
        contender,
        source,
        backend=arguments.backend,
        ros=arguments.ros,
        limits=Limits.read(arguments.vehicle),
        every_s=arguments.every,
    )
    ours = alike(arguments.bundle, options=options, composed=arguments.composed)
    against = alike(arguments.against) if arguments.against else None
    if (report := replay(source, ours, arguments.out, against, arguments.workers, team)) is None:
        return
    for side in filter(None, (report, report["against"])):
        summary = side["summary"]
        print(*side["caveats"], sep="\n", end="\n" * bool(side["caveats"]))
        for failure in side["failures"][:1]:
            print(
                f"geocog: a frame of {failure['scene']} failed: {failure['fault']['message']}",
                file=sys.stderr,
            )
        print(
            f"{side['bundle']}: {summary['frames']} frames, {summary['failed']} failed; "
            f"{summary['latency_ms']['total']['p50']:.0f} ms a plan on {side['backend']}"
        )
        if summary["l2_avg_m"] is not None:
            baseline = summary["constant_velocity_l2_avg_m"]
            print(f"mean L2 {summary['l2_avg_m']:.2f} m; constant velocity {baseline:.2f} m")
        if rejected := summary["rejected"]:
            print("the guard would reject:", ", ".join(f"{n} {k}" for k, n in rejected.items()))
        for name in summary.keys() & {"pdms", "epdms"}:
            print(f"{name.upper()} {100 * summary[name]:.1f}")
    print(f"report: {arguments.out / 'report.html'}")
