builtin_interfaces/Duration time_from_start
geometry_msgs/Pose pose
float64 speed_mps
# These lead to the next point. Curvature is one over the radius in metres, positive to the left.
float64 acceleration_mps2
float64 curvature
