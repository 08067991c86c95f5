import argparse

from geocog.cli.sim import print_report
from geocog.replay.run import contender
from geocog.ros.messages import provide_messages
from geocog.runtime import processor
from geocog.sim.evaluation import Trial, check_replaceable, evaluate
from geocog.sim.seeds import parse_seeds


def _trial(bundle: str) -> Trial:
    # Compiling the bundle, or the scorer, would take longer than the drive.
    return Trial(contender(None, bundle, "eager", ros=True), scored=False)


def run(arguments: argparse.Namespace) -> None:
    seeds = parse_seeds(arguments.seeds)
    check_replaceable(arguments.out)
    provide_messages()
    guest = None if arguments.bundle else _trial("wcog-nano")
    trial, workers = _trial(arguments.bundle or "geocot-nano"), min(processor.cores(), 2)
    print_report(evaluate(trial, seeds, arguments.out, workers, guest), arguments.out)
