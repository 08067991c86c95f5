"""Starts GeoCoTDrive. `geocog up geocot` takes the same arguments."""

from geocog.ros.launching import description


def generate_launch_description() -> object:
    return description("geocot")
