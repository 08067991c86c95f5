# What a controller should follow. The stamp is the time of the first point, which is the vehicle
# then. Poses are of the rear axle, in the odometry's world frame.
uint8 DRIVING=0
# On the last good plan, for a bounded time.
uint8 HOLDING=1
# Braking along the last good path, or standing.
uint8 STOPPING=2
# Braking as hard as the vehicle may, because a collision is predicted.
uint8 EMERGENCY=3

std_msgs/Header header
# 0.1 s apart. There are none before the first odometry: a controller must then stand still.
TrajectoryPoint[] points
uint8 mode
# Why it is not driving: a code, and the same in words.
string reason
string detail
# The stamp of the plan that it follows, or zero.
builtin_interfaces/Time plan_stamp
# On each plan since the last trajectory: ok, or the code of what was wrong with it.
string[] verdicts
# True in shadow mode, where it is for watching and no controller may follow it.
bool shadow
# Why its bundle must not drive a vehicle: untrained, simulator_only, unvalidated.
string[] caveats
