"""Plays a recording on a vehicle's topics."""
