"""Plays a recording through the nodes. `geocog up replay` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("replay")
