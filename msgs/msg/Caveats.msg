# Marks the plan that has the same stamp.
std_msgs/Header header
# True in shadow mode, where no plan reaches a controller.
bool shadow
# Why it must not drive a vehicle: untrained, simulator_only, unvalidated, slow.
string[] codes
