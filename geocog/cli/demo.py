import argparse

from geocog.cli.sim import print_report
from geocog.replay.run import contender
from geocog.ros.messages import provide_messages
from geocog.sim.evaluation import Trial, check_replaceable, evaluate
from geocog.sim.seeds import parse_seeds


def run(arguments: argparse.Namespace) -> None:
    seeds = parse_seeds(arguments.seeds)
    check_replaceable(arguments.out)
    provide_messages()
    # Compiling the bundle, or the scorer, would take longer than the drive.
    who = contender(None, arguments.bundle, "eager", ros=True)
    print_report(evaluate(Trial(who, scored=False), seeds, arguments.out), arguments.out)
