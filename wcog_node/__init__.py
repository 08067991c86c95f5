"""The WCog-VLA lifecycle node."""
