"""What stands between a planner and the wheels. It imports neither ROS nor torch."""
