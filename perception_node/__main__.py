#!/usr/bin/env python3
"""Runs the perception node."""

import sys

from geocog.ros.jobs import PerceptionJob
from geocog.ros.node import JobNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("perception_node", lambda name: JobNode(name, PerceptionJob)))
