import argparse
import signal
import time

from geocog.ros.graph import nodes
from geocog.ros.processes import running
from geocog.scene.errors import ConfigError


def run(arguments: argparse.Namespace) -> int:
    given = {"bundle": arguments.bundle} if arguments.bundle else {}
    for setting in arguments.settings:
        name, separator, given[name] = setting.partition(":=")
        if not separator:
            raise ConfigError(f"cannot read {setting!r}; a launch argument looks like name:=value")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running(nodes(arguments.launch, given)) as processes:
        try:
            while not (ended := [process for process in processes if process.poll() is not None]):
                time.sleep(0.2)
        except KeyboardInterrupt:
            return 0
        return abs(ended[0].returncode)
