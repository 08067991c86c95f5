"""Gives commands from a route."""
