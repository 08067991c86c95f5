#!/usr/bin/env python3
"""Runs route_node."""

import sys

from geocog.ros.route import RouteNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("route_node", RouteNode))
