"""Offline training. A vehicle does not need it."""
