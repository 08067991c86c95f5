#!/usr/bin/env python3
"""Runs view_node."""

import sys

from geocog.ros.spinning import spin
from geocog.ros.view import ViewNode

if __name__ == "__main__":
    sys.exit(spin("view_node", ViewNode))
