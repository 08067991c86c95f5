"""ROS 2, ROS 1 and Foxglove recordings as drives."""

from geocog.logs.bag.container import Bag
from geocog.logs.bag.drive import BagDrive

__all__ = ["Bag", "BagDrive"]
