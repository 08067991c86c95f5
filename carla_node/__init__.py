"""The link between the CARLA ros-bridge and the stack."""
