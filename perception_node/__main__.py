#!/usr/bin/env python3
"""Runs the perception node."""

import sys

from geocog.ros.jobs import PerceptionJob
from geocog.ros.node import spin

if __name__ == "__main__":
    sys.exit(spin("perception_node", PerceptionJob))
