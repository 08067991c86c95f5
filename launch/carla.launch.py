"""Starts a planner, the guard and the CARLA adapter. `geocog up carla` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("carla")
