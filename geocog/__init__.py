"""Vision-language-action driving planners for ROS 2."""

from pathlib import Path

__version__ = "0.1.0"

# Links to the repository's message definitions and settings, which a wheel holds as files.
SHARE = Path(__file__).parent / "share"

# Planners that are code alone, and stand where a bundle does.
CONSTANT_VELOCITY, EXPERT = BUILT_IN = "constant-velocity", "expert"
