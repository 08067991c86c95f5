#!/usr/bin/env python3
"""Runs the CARLA adapter."""

import sys

from geocog.ros.carla import CarlaNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("carla_node", CarlaNode))
