# What perception hands to a planner. The numbers mean something to the same bundle only.
std_msgs/Header header
string bundle_id
# The vehicle at the stamp, and the tracked agents, nearest first.
geometry_msgs/Pose origin
Agent[] agents
# The cameras that were used. visual holds the tokens of each in turn.
string[] cameras
# The numbers in one token.
uint32 width
float32[] visual
# One token for each of the first few agents.
float32[] tokens
StageLatency[] latency
