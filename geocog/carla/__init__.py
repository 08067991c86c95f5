"""Driving in CARLA, through its ROS bridge or as a leaderboard agent."""
