"""A closed-loop world: highway-env's roads and traffic, with cameras, a vehicle and an expert."""
