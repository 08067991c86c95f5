"""What a planner answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from geocog.scene.ego import EgoState
from geocog.scene.errors import BundleError, InferenceError
from geocog.scene.poses import Floats, compose, interpolate


@dataclass(frozen=True)
class Region:
    """A part of the image that matters to the plan.

    `box` is `x1, y1, x2, y2` in fractions of the virtual camera; `box_px` bounds the same part in
    pixels of the user's image.
    """

    category: str
    box: tuple[float, ...]
    box_px: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Agents:
    """Other road users in the vehicle's frame.

    `boxes` is `[n, 7]`: centre x, y, z, length, width, height, heading. `velocities_mps` is
    `[n, 2]`, over the ground, and NaN where unknown. A label's score is one. The first few may
    have `futures`: poses `[few, steps, 3]` at the times of the plan that they go with.
    """

    ids: tuple[str, ...]
    categories: tuple[str, ...]
    boxes: Floats
    velocities_mps: Floats
    scores: Floats
    futures: Floats = field(default_factory=lambda: np.zeros((0, 0, 3)))

    def only(self, rows: Sequence[int]) -> "Agents":
        """Without their futures."""
        ids, categories = (tuple(names[r] for r in rows) for names in (self.ids, self.categories))
        numbers = (values[list(rows)] for values in (self.boxes, self.velocities_mps, self.scores))
        return Agents(ids, categories, *numbers)

    def corners(self) -> Floats:
        """`[n, 8, 3]`."""
        signs = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
        local = signs * self.boxes[:, None, 3:6] / 2
        turned = (local[..., 0] + 1j * local[..., 1]) * np.exp(1j * self.boxes[:, 6:])
        return self.boxes[:, None, :3] + np.stack([turned.real, turned.imag, local[..., 2]], -1)


@dataclass(frozen=True, eq=False)
class Percept:
    """What perception hands to a planner of the same bundle. `agents` are nearest first.

    `visual` is `[cameras, tokens, width]` for the `cameras` that were used, and `tokens` is
    `[few, width]` for the first few agents. They lie where the back end made them, and hold until
    its next frame.
    """

    origin: EgoState
    bundle_id: str
    cameras: tuple[str, ...]
    visual: Any
    tokens: Any
    agents: Agents
    latency_ms: Mapping[str, float] = field(default_factory=dict)

    @property
    def stamp_ns(self) -> int:
        return self.origin.stamp_ns


@dataclass(frozen=True)
class Reasoning:
    """Game-CoT on the frame at `stamp_ns`: four steps, the action chosen and the replies to it."""

    stamp_ns: int
    scene: str
    critical_objects: str
    game: str
    payoff: str
    action: str
    responses: str


@dataclass(frozen=True, eq=False)
class Plan:
    """Poses `[n, 3]` at `times_s` after the image, in the frame of `origin`, the ego state then.

    `cameras` are those that it was made from.
    """

    origin: EgoState
    times_s: Floats
    poses: Floats
    regions: tuple[Region, ...] = ()
    agents: Agents | None = None
    cameras: tuple[str, ...] = ()
    answer: str = ""
    passes: int = 0
    latency_ms: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        futures = self.agents.futures if self.agents else 0
        if not (np.isfinite(self.poses).all() and np.isfinite(futures).all()):
            raise InferenceError("the planner returned NaN or infinity")

    @property
    def stamp_ns(self) -> int:
        return self.origin.stamp_ns

    def path(self) -> tuple[Floats, Floats]:
        """Times `[n + 1]` and world poses `[n + 1, 3]`, starting with the origin at time 0."""
        poses = compose(self.origin.pose, np.vstack([np.zeros(3), self.poses]))
        return np.append(0.0, self.times_s), poses

    def at(self, times_s: Floats) -> Floats:
        """The poses at other times, which must not lie past the plan's end."""
        if times_s[-1] > self.times_s[-1] + 1e-9:
            raise BundleError(
                f"{times_s[-1]:g} s are needed, but the plan ends at {self.times_s[-1]:g} s"
            )
        if np.array_equal(times_s, self.times_s):
            return self.poses
        return interpolate(
            times_s, np.append(0.0, self.times_s), np.vstack([np.zeros(3), self.poses])
        )

    def kinematics(self) -> tuple[Floats, Floats]:
        """Speed, negative in reverse, and acceleration at each point of `path`."""
        times, poses = self.path()
        steps = np.diff(poses[:, 0] + 1j * poses[:, 1])
        direction = np.where((steps * np.exp(-1j * poses[:-1, 2])).real < 0, -1, 1)
        travelled = np.append(0.0, np.cumsum(direction * np.abs(steps)))
        speeds = np.gradient(travelled, times, edge_order=2)
        # Extrapolating to the last point must not turn a stop into reversing.
        speeds[-1] = direction[-1] * max(direction[-1] * speeds[-1], 0.0)
        speeds[0] = self.origin.forward_mps
        return speeds, np.gradient(speeds, times)
