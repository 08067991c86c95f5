"""NAVSIM's vehicle, its state vector and its clock."""

import numpy as np

from geocog.scene.poses import Floats
from geocog.scene.traffic import TrafficScene

LENGTH_M, WIDTH_M, WHEELBASE_M = 5.176, 2.297, 3.089
AXLE_TO_CENTRE_M = 1.461

DT_S, DT_US = 0.1, 100_000
STEPS = 40
STEPS_A_FRAME = 5
# The reference and the forecast reach a second further, which time to collision looks ahead.
LONG_STEPS = 50

X, Y, HEADING, VX, VY, AX, AY, STEERING, STEERING_RATE, YAW_RATE, YAW_ACCELERATION = range(11)
STATE_SIZE = 11


def logged_states(scene: TrafficScene) -> Floats:
    """`[n, 11]`, the present last. Officially the dynamics pass through float32."""
    states = np.zeros((len(scene.poses), STATE_SIZE))
    states[:, :VX] = scene.poses
    states[:, VX:STEERING] = np.asarray(scene.dynamics, np.float32)
    return states


def ego_boxes(poses: Floats) -> Floats:
    """The boxes `[..., 5]` of rear-axle poses or states."""
    boxes = np.empty((*poses.shape[:-1], 5))
    heading = poses[..., HEADING]
    boxes[..., X] = poses[..., X] + AXLE_TO_CENTRE_M * np.cos(heading)
    boxes[..., Y] = poses[..., Y] + AXLE_TO_CENTRE_M * np.sin(heading)
    boxes[..., HEADING] = heading
    boxes[..., 3:] = LENGTH_M, WIDTH_M
    return boxes
