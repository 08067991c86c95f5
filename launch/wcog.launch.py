"""Starts perception and WCog-VLA. `geocog up wcog` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("wcog")
