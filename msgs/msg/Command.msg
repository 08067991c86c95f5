# Where to go next. It holds from its stamp, or at once if that is zero, until the next command.
uint8 UNKNOWN=0
uint8 LEFT=1
uint8 STRAIGHT=2
uint8 RIGHT=3

std_msgs/Header header
uint8 direction
# True if it was read off the path driven later, as benchmarks do.
bool from_future
