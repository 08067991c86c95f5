"""The node that alone publishes the final trajectory."""
