"""The options that several commands share, as the library takes them."""

import argparse

from geocog.logs.source import Selection


def selection(arguments: argparse.Namespace) -> Selection:
    scenes = tuple((arguments.scene or "").replace(",", " ").split())
    return Selection(scenes, arguments.split, dict(arguments.topic), arguments.calibration)
