# In lock-step, a node sends one receipt when it is ready, then one when it is done with each input.
# There is an outcome for each frame that the input completed.
Outcome[] outcomes
