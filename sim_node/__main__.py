#!/usr/bin/env python3
"""Runs the simulator."""

import sys

from geocog.ros.simulator import SimNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("sim_node", SimNode))
