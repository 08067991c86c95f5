# Game-CoT. The stamp is that of the plan which it is about. All of it is a model's text.
std_msgs/Header header
string scene
string critical_objects
# The ego's candidate actions, and how the others would respond to each.
string game
string payoff
# The chosen action, as "SPEED, COURSE", and the responses that are expected to it.
string action
string responses
