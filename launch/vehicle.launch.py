"""Starts either planner, or both. `geocog up vehicle` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("vehicle")
