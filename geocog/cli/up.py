import argparse
import contextlib
import logging
import signal
import time

from geocog.cli.options import launch_arguments
from geocog.ros.arguments import Values
from geocog.ros.graph import nodes
from geocog.ros.isolation import how_to_join
from geocog.ros.processes import Supervisor, private_network, running


def run(arguments: argparse.Namespace) -> int:
    given = launch_arguments(arguments)
    specs = nodes(arguments.launch, given)
    # A shell has its background jobs ignore SIGINT, which the nodes would inherit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        if Values.of(arguments.launch, given).flag("isolated"):
            logging.getLogger(__name__).info(how_to_join(stack.enter_context(private_network())))
        supervisor = Supervisor(specs, stack.enter_context(running(specs)))
        try:
            while (status := supervisor.poll()) is None:
                time.sleep(0.1)
        except KeyboardInterrupt:
            return 0
        return status
