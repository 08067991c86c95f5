# The stamp is the image's. The frame is the odometry's world frame.
std_msgs/Header header
# The first point is the vehicle at the stamp.
PlanPoint[] points
# GeoCoTDrive gives regions, and WCog-VLA agents, whose futures go with the later points.
Region[] regions
Agent[] agents

string bundle_id
string backend
# The cameras that the plan was made from.
string[] cameras
# What the language model wrote, and in how many passes.
string answer
uint32 passes
StageLatency[] latency
