"""The perception lifecycle node."""
