"""Starts a planner inside Autoware. `geocog up autoware` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("autoware")
