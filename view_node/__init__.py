"""Draws plans for RViz and Foxglove."""
