"""Scores of plans against what was driven."""
