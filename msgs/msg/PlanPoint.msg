builtin_interfaces/Duration time_from_start
geometry_msgs/Pose pose
# Negative in reverse.
float64 speed_mps
float64 acceleration_mps2
