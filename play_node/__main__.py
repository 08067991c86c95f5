#!/usr/bin/env python3
"""Runs play_node."""

import sys

from geocog.ros.player import PlayNode
from geocog.ros.spinning import spin

if __name__ == "__main__":
    sys.exit(spin("play_node", PlayNode))
