"""A Stackelberg game: the ego leads with an action, and each other road user replies to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from geocog.models.wcog.actions import (
    ACCELERATE,
    HORIZON_S,
    KEEP_SPEED,
    SLOW_DOWN,
    STANDING_MPS,
    STOP,
)
from geocog.scene.corridor import HALF_WIDTH_M, Beside, ground_velocities
from geocog.scene.path import Path
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats

# Each reply's acceleration, and what it costs the one who makes it, on the scale of risk.
REPLIES = {"keeps": (0.0, 0.0), "yields": (-2.0, 0.15), "hurries": (1.5, 0.25), "brakes": (-5, 0.4)}
TOP_SCORE = 9

_TIMES_S = np.arange(1, 4 * HORIZON_S + 1) / 4
_ACCELERATIONS, _EFFORTS = np.array(list(REPLIES.values())).T
_HALF_LENGTH_M, _AXLE_TO_CENTRE_M = 2.4, 1.4
# The room that feels safe: at the ends, more ahead with speed, and at the sides.
_END_ROOM_M, _HEADWAY_S, _SIDE_ROOM_M = 2.0, 0.8, 0.6
_SAFETY_WEIGHT = 2


_Scores = TypeVar("_Scores", int, NDArray[np.int64])


def payoff(safety: _Scores, efficiency: _Scores) -> _Scores:
    return _SAFETY_WEIGHT * safety + efficiency


@dataclass(frozen=True, eq=False)
class Move:
    """One of the leader's candidates: a speed and a course, which `path` follows."""

    speed: str
    course: str
    path: Path


@dataclass(frozen=True, eq=False)
class Outcome:
    """`replies` index `REPLIES`, and `threats` are the risks (0..1) if nobody reacted: both
    `[moves, agents]`. `safety` and `efficiency` are `[moves]`, from 0 to `TOP_SCORE`.
    """

    replies: NDArray[np.intp]
    threats: Floats
    safety: NDArray[np.int64]
    efficiency: NDArray[np.int64]

    @property
    def payoffs(self) -> NDArray[np.int64]:
        return payoff(self.safety, self.efficiency)


def _travel(speed_mps: Floats, acceleration_mps2: Floats) -> tuple[Floats, Floats]:
    """Distances and speeds `[..., times]`. Braking ends at a standstill."""
    speed, acceleration = speed_mps[..., None], acceleration_mps2[..., None]
    moving_s = np.minimum(
        _TIMES_S, np.where(acceleration < 0, speed / np.maximum(-acceleration, 1e-9), np.inf)
    )
    return (speed + acceleration * moving_s / 2) * moving_s, speed + acceleration * moving_s


def _followers(agents: Agents, lane: Path | None) -> Floats:
    """Poses `[agents, replies, times, 3]`: straight on, or with `lane` for those that follow it."""
    velocity = ground_velocities(agents)
    moving = np.abs(velocity) >= STANDING_MPS
    travelled_m, _ = _travel((np.abs(velocity) * moving)[:, None], _ACCELERATIONS * moving[:, None])
    x, y, heading = agents.boxes[:, [0, 1, 6]].T[..., None, None]
    places = x + 1j * y + travelled_m * np.exp(1j * np.angle(velocity))[:, None, None]
    poses = np.stack([places.real, places.imag, np.broadcast_to(heading, places.shape)], axis=-1)
    if lane is not None:
        at = Beside.of(agents, lane)
        along = moving & (np.abs(at.leftward_mps) < 0.1 * np.abs(at.along_mps))
        station_m, left_m, way = np.array([at.station_m, at.left_m, np.sign(at.along_mps)])[
            :, along, None, None
        ]
        poses[along] = lane.at(station_m + way * travelled_m[along], left_m)
    return poses


def _risks(ego: Floats, speeds_mps: Floats, others: Floats, sizes_m: Floats) -> Floats:
    """`[moves, agents, replies]`: 0 with room to spare throughout, and 1 on contact."""
    facing = np.exp(1j * ego[..., 2])[:, None, None]
    centres = (ego[..., 0] + 1j * ego[..., 1])[:, None, None] + _AXLE_TO_CENTRE_M * facing
    local = (others[..., 0] + 1j * others[..., 1] - centres) * facing.conj()
    turn = np.exp(1j * others[..., 2]) * facing.conj()
    cos, sin = np.abs(turn.real), np.abs(turn.imag)
    length, width = sizes_m.T[..., None, None] / 2
    end_m = np.abs(local.real) - _HALF_LENGTH_M - length * cos - width * sin
    side_m = np.abs(local.imag) - HALF_WIDTH_M - length * sin - width * cos
    wanted_m = _END_ROOM_M + _HEADWAY_S * speeds_mps[:, None, None] * (local.real > 0)
    return np.clip(1 - np.maximum(end_m / wanted_m, side_m / _SIDE_ROOM_M).min(axis=-1), 0, 1)


def play(
    moves: Sequence[Move], speed_mps: float, wanted_mps: float, agents: Agents, lane: Path | None
) -> Outcome:
    """Each agent takes the reply with the least risk and effort; one that stands has no choice.

    Safety is the room left by the closest of them, and efficiency how near the ego keeps to
    `wanted_mps`.
    """
    accelerations = {
        KEEP_SPEED: 0.0,
        ACCELERATE: 1.0,
        SLOW_DOWN: -min(speed_mps / 8, 1.5),
        STOP: -min(max(speed_mps / 3, 1.0), 7.0),
    }
    travelled_m, speeds_mps = _travel(
        np.array(speed_mps), np.array([accelerations[move.speed] for move in moves])
    )
    ego = np.array([move.path.at(row) for move, row in zip(moves, travelled_m, strict=True)])
    risks = _risks(ego, speeds_mps, _followers(agents, lane), agents.boxes[:, 3:5])
    replies = (risks + _EFFORTS).argmin(axis=2)
    risk = np.take_along_axis(risks, replies[..., None], axis=2).max(axis=(1, 2), initial=0)
    shortfall = np.abs(speeds_mps / wanted_mps - 1).mean(axis=1).clip(max=1)
    safety, efficiency = np.rint(TOP_SCORE * (1 - np.array([risk, shortfall]))).astype(np.int64)
    return Outcome(replies, risks[..., 0], safety, efficiency)
