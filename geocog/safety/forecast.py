"""Where other road users will be, and whether a trajectory meets one."""

import numpy as np

from geocog.safety.trajectory import STEP_S, Objection
from geocog.safety.vehicle import Vehicle
from geocog.scene.path import overlap
from geocog.scene.plan import Agents, Plan
from geocog.scene.poses import SECOND_NS, Floats, compose, relative

# A contact counts up to this long after the vehicle could have stopped.
_NOTICE_S = 1.5
_MOVING_MPS = 0.1


class Forecast:
    """A plan's agents: on their predicted paths where they have any, else at constant velocity."""

    def __init__(self, plan: Plan, agents: Agents) -> None:
        self.stamp_ns, self.agents = plan.stamp_ns, agents
        self._times_s, now = np.append(0.0, plan.times_s), agents.boxes[:, None, [0, 1, 6]]
        velocities = np.pad(np.nan_to_num(agents.velocities_mps), ((0, 0), (0, 1)))
        poses = now + self._times_s[:, None] * velocities[:, None]
        if agents.futures.size:
            poses[: len(agents.futures), 1:] = agents.futures
        self._poses = compose(plan.origin.pose, poses)
        self._poses[..., 2] = np.unwrap(self._poses[..., 2], axis=1)

    @staticmethod
    def is_sound(plan: Plan, agents: Agents, farthest_m: float) -> bool:
        few, futures = len(agents.futures), agents.futures
        numbers = agents.boxes, futures, np.nan_to_num(agents.velocities_mps)
        fits = not futures.size or (few <= len(agents.ids) and futures[0].shape == plan.poses.shape)
        return fits and all((np.abs(part) < farthest_m).all() for part in numbers)

    def boxes(self, times_s: Floats) -> Floats:
        """`[agents, times, 5]`, going straight on after the last prediction."""
        index = np.searchsorted(self._times_s[1:-1], times_s)
        part = (times_s - self._times_s[index]) / np.diff(self._times_s)[index]
        before, after = self._poses[:, index], self._poses[:, index + 1]
        poses = before + np.stack([part, part, part.clip(0, 1)], axis=1) * (after - before)
        sizes = np.broadcast_to(self.agents.boxes[:, None, 3:5], (*poses.shape[:2], 2))
        return np.concatenate([poses, sizes], axis=2)

    def collision(self, vehicle: Vehicle, stamp_ns: int, rows: Floats) -> Objection | None:
        """The first contact that braking can help with.

        That leaves out an agent whose first touch finds the vehicle standing, or comes from behind.
        """
        reach_s = _NOTICE_S + rows[0, 3] / vehicle.max_braking_mps2
        rows = rows[: 1 + int(reach_s / STEP_S)]
        ahead_s = np.arange(len(rows)) * STEP_S
        others = self.boxes((stamp_ns - self.stamp_ns) / SECOND_NS + ahead_s)
        touching = overlap(vehicle.boxes(rows[:, :3]), others)
        contacts = sorted((touching[i].argmax(), i) for i in np.flatnonzero(touching.any(axis=1)))
        for step, agent in contacts:
            # Pulling away into something that already touches is a collision too.
            speed_mps = rows[step, 3] if step else rows[touching[agent], 3].max()
            if at_fault(rows[step, :3], speed_mps, others[agent, step]):
                who = f"{self.agents.categories[agent]} {self.agents.ids[agent]}"
                return Objection("collision", f"{who} would be hit in {ahead_s[step]:.1f} s")
        return None


def at_fault(pose: Floats, speed_mps: float, other: Floats) -> bool:
    """Of a contact with the box `other`: unless standing, or struck behind the rear axle."""
    return bool(speed_mps > _MOVING_MPS and relative(pose, other[:3])[0] > 0)
