builtin_interfaces/Time stamp
# Both are empty if the frame's result was published.
string fault_code
string fault
# True if reasoning was published too.
bool reasoned
