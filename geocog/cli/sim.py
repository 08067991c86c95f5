import argparse
from pathlib import Path
from typing import Any

from geocog import CONSTANT_VELOCITY, EXPERT
from geocog.replay.run import contender
from geocog.scene.errors import ConfigError
from geocog.scene.schema import validated
from geocog.sim.evaluation import Trial, check_replaceable, evaluate
from geocog.sim.loop import Handicaps
from geocog.sim.seeds import parse_seeds


def print_report(report: dict[str, Any], out: Path) -> None:
    summary = report["summary"]
    for line in report["caveats"]:
        print(line)
    for message, count in list(summary["failed"].items())[:1]:
        print(f"{count} frames got no plan: {message}")
    low, high = summary["success_interval"]
    print(
        f"{report['bundle']}: {summary['success_rate']:.1%} of {summary['episodes']} episodes "
        f"finished [{low:.1%}, {high:.1%}]: "
        + ", ".join(f"{count} {ending}" for ending, count in summary["endings"].items())
    )
    if summary["pdms"] is not None:
        print(f"PDMS {100 * summary['pdms']:.1f}")
    if report["guard"]:
        print(f"the guard rejected {summary['rejected_rate']:.2%} of {summary['plans']} plans")
    print(f"report: {out / 'report.html'}")


def run(arguments: argparse.Namespace) -> None:
    seeds, given = parse_seeds(arguments.seeds), {"latency_s": arguments.latency}
    handicaps = validated(Handicaps, given | {"blank": arguments.blank}, "--latency", ConfigError)
    check_replaceable(arguments.out)
    expert = arguments.bundle == EXPERT
    bundle = CONSTANT_VELOCITY if expert else arguments.bundle
    who = contender(None, bundle, arguments.backend, arguments.ros)
    trial = Trial(who, expert, not arguments.no_guard, handicaps, arguments.record)
    print_report(evaluate(trial, seeds, arguments.out, arguments.workers), arguments.out)
