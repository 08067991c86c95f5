"""The arguments of `geocog label`."""

from argparse import ArgumentParser
from collections.abc import Callable


def label_arguments(
    parser: ArgumentParser, drive_options: Callable[[ArgumentParser], None]
) -> None:
    drive_options(parser)
