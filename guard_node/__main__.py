#!/usr/bin/env python3
"""Runs the guard."""

import sys

from geocog.ros.guard import GuardNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("guard_node", GuardNode))
