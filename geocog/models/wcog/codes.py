"""The scene's types as the numbers that WCog-VLA's networks read and write."""

import numpy as np

from geocog.models.wcog.config import Normalisation, WCogConfig
from geocog.scene.ego import DIRECTIONS, Direction
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, compose


def box_codes(agents: Agents) -> Floats:
    """`[n, BOX_CODE]`."""
    centres, sizes, headings = np.split(agents.boxes, [3, 6], axis=1)
    parts = centres, np.log(sizes), np.sin(headings), np.cos(headings), agents.velocities_mps
    return np.hstack(parts)


def decode_boxes(codes: Floats) -> tuple[Floats, Floats]:
    """Boxes `[n, 7]` and velocities `[n, 2]`."""
    centres, sizes, sine, cosine, velocities = np.split(codes.astype(float), [3, 6, 7, 8], axis=1)
    return np.hstack([centres, np.exp(sizes.clip(-5, 5)), np.arctan2(sine, cosine)]), velocities


def status(moving: Floats, command: Direction, config: WCogConfig) -> Floats:
    """`[status_size]`: the normalised motion, and the command."""
    normalised = config.normalisation.motion.normalise(moving)
    return np.append(normalised, np.equal(DIRECTIONS, command)).astype(np.float32)


def futures(normalised: Floats, boxes: Floats, scales: Normalisation) -> Floats:
    """Other agents' poses `[n, steps, 3]` in the vehicle's frame, given their boxes."""
    own = scales.others.restore(normalised)
    moved = [compose(box[[0, 1, 6]], poses) for box, poses in zip(boxes, own, strict=True)]
    return np.array(moved).reshape(own.shape)
