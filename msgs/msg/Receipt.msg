# In lock-step, a node sends one receipt when it is ready, then one when it is done with each input.
# True if a plan was published for that input.
bool planned
# Both are empty unless the input was unusable.
string fault_code
string fault
