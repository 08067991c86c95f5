# The stamp is the image's. The frame is the odometry's world frame.
std_msgs/Header header
# The first point is the vehicle at the stamp.
PlanPoint[] points
Region[] regions

string bundle_id
string backend
# What the language model wrote, and in how many passes.
string answer
uint32 passes
StageLatency[] latency
