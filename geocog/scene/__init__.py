"""What a planner sees and says, free of ROS, torch and the rest of the library."""
