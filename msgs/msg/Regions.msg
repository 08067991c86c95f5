# The image's stamp and optical frame.
std_msgs/Header header
Region[] regions
