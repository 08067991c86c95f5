"""The networks, in plain torch, and the torch-free descriptions of them."""
