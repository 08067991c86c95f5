#!/usr/bin/env python3
"""Runs the GeoCoTDrive node."""

import sys

from geocog.ros.jobs import GeoCotJob
from geocog.ros.node import JobNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("geocot_node", lambda name: JobNode(name, GeoCotJob)))
