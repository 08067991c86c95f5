std_msgs/Header header
string version_map_format
string version_map
string name_map
uint8[] data
