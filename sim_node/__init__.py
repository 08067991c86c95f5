"""The simulator as a vehicle."""
