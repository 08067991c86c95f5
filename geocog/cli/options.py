"""The options that several commands share, as the library takes them."""

import argparse

from geocog.logs.source import Selection
from geocog.scene.errors import ConfigError


def selection(arguments: argparse.Namespace) -> Selection:
    scenes = tuple((arguments.scene or "").replace(",", " ").split())
    return Selection(scenes, arguments.split, dict(arguments.topic), arguments.calibration)


def launch_arguments(arguments: argparse.Namespace) -> dict[str, str]:
    given = {"bundle": arguments.bundle} if arguments.bundle else {}
    for setting in arguments.settings:
        name, separator, given[name] = setting.partition(":=")
        if not separator:
            raise ConfigError(f"cannot read {setting!r}; a launch argument looks like name:=value")
    return given
