#!/usr/bin/env python3
"""Runs the WCog-VLA node."""

import sys

from geocog.ros.jobs import WCogJob
from geocog.ros.node import JobNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("wcog_node", lambda name: JobNode(name, WCogJob)))
