# A tracked road user, in the frame of the message that holds it.
string id
string category
float64 score
# The centre of its box, and the box's length, width and height.
geometry_msgs/Pose pose
geometry_msgs/Vector3 size
geometry_msgs/Vector3 velocity
# Its predicted poses, one for each future time of the message. Empty if it has no prediction.
geometry_msgs/Pose[] future
