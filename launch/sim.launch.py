"""Starts a planner, the guard and the simulator. `geocog up sim` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("sim")
