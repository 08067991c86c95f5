# The stamp is the images'. The frame is the odometry's world frame.
std_msgs/Header header
# The times of the agents' future poses, from the stamp.
builtin_interfaces/Duration[] future_times
# Nearest first.
Agent[] agents
