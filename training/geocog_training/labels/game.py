"""Game-CoT by rule: plays the game of one frame, and writes down what happened in it."""

import functools
import re
from typing import Any

import numpy as np

from geocog.logs.derived import moving_agents, road_of
from geocog.logs.drive import Drive
from geocog.metrics.perception import coarse
from geocog.models.wcog import actions
from geocog.models.wcog.actions import HORIZON_S, STANDING_MPS
from geocog.scene.corridor import ground_velocities, intended_path
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents, Reasoning
from geocog_training.labels.moment import Future, known_future
from geocog_training.labels.stackelberg import REPLIES, Move, Outcome, payoff, play

# Every word that `reason` writes, in each form that it takes.
PHRASES = (
    "ego 0 m/s, command left, right straight unknown; 0 near ego",
    "A car ahead 0 m standing, B truck behind moving; C bus oncoming crossing A",
    "none none bicycle pedestrian obstacle",
    "if keep speed: A keeps, B yields, C hurries; if accelerate: brakes stays",
    "if slow down stop keep lane; no reply no",
    "keep speed safety 0 efficiency 0; best is stop, but the driver chose",
    "accelerate",
)

_NAMES = "ABC"
_PLAYERS, _NEAR_M = 12, 30.0
_THREAT = 0.05
_CRUISE_MPS, _TURN_MPS = 8.0, 5.0
_LANE_CHANGES = actions.CHANGE_LEFT, actions.CHANGE_RIGHT
_kind = functools.lru_cache(256)(coarse)


def _players(agents: Agents, future: Future) -> Agents:
    """Those that come closest to the ego's way, nearest first."""
    places, velocity = agents.boxes[:, 0] + 1j * agents.boxes[:, 1], ground_velocities(agents)
    way = np.append([0, 8], future.poses[:, 0] + 1j * future.poses[:, 1])
    tracks = places[:, None] + velocity[:, None] * np.linspace(0, HORIZON_S, 5)
    gaps_m = np.abs(tracks[..., None] - way).min(axis=(1, 2))
    kept = np.argsort(gaps_m, kind="stable")[:_PLAYERS]
    return agents.only(kept[np.argsort(np.abs(places[kept]), kind="stable")].tolist())


def _moves(drive: Drive, observation: Observation, future: Future) -> list[Move]:
    """Each speed along the driven course and, instead of a lane change, staying behind."""
    where = observation.command, road_of(drive), observation.ego.pose
    (speed, course), (path, _) = future.action, intended_path(future.poses, *where)
    standing = observation.ego.forward_mps < STANDING_MPS
    idle = (actions.KEEP_SPEED, actions.SLOW_DOWN) if standing else ()
    moves = [Move(s, course, path) for s in actions.SPEEDS if s == speed or s not in idle]
    if course in _LANE_CHANGES:
        lane, _ = intended_path(future.poses[:0], *where)
        moves.append(Move(actions.SLOW_DOWN, actions.KEEP_LANE, lane))
    return moves


def _describe(agents: Agents, index: int, velocity: complex) -> str:
    x, y = agents.boxes[index, :2]
    place = ("ahead" if x > 0 else "behind") if abs(y) < 2 else "left" if y > 0 else "right"
    motion = "oncoming" if velocity.real < 0 else "moving"
    if abs(velocity) < STANDING_MPS:
        motion = "standing"
    elif abs(velocity.imag) > abs(velocity.real):
        motion = "crossing"
    return f"{_kind(agents.categories[index])} {place} {np.hypot(x, y):.0f} m {motion}"


def _concluded(scores: list[str], payoffs: dict[str, int], chosen: str) -> str:
    best = max(payoffs, key=payoffs.__getitem__)
    as_good = payoffs.get(chosen) == payoffs[best]
    verdict = chosen if as_good else f"{best}, but the driver chose {chosen}"
    return "; ".join([*scores, f"best is {verdict}"])


def with_action(thought: dict[str, Any], speed: str, course: str) -> dict[str, Any]:
    """The same game, concluded with another action. Text that `reason` did not write is kept."""
    changed = thought | {"action": f"{speed}, {course}"}
    if scores := [*re.finditer(r"(\w[\w ]*) safety (\d) efficiency (\d)", thought["payoff"])]:
        payoffs = {row[1]: payoff(int(row[2]), int(row[3])) for row in scores}
        changed["payoff"] = _concluded([row[0] for row in scores], payoffs, speed)
        replies = dict(re.findall(r"if ([\w ]+): ([^;]+)", thought["game"]))
        changed["responses"] = replies.get(speed, thought["responses"])
    return changed


def _payoff(names: list[str], outcome: Outcome, driven: int) -> str:
    rows = zip(names, outcome.safety, outcome.efficiency, strict=True)
    scores = [f"{name} safety {safety} efficiency {rate}" for name, safety, rate in rows]
    return _concluded(
        scores, dict(zip(names, outcome.payoffs.tolist(), strict=True)), names[driven]
    )


def reason(drive: Drive, observation: Observation) -> Reasoning | None:
    """None if the frame has no boxes, or less than a second of future."""
    agents = moving_agents(drive, observation.stamp_ns)
    if agents is None or (future := known_future(drive, observation)) is None:
        return None
    speed_mps, (speed, course) = max(observation.ego.forward_mps, 0.0), future.action
    players, moves = _players(agents, future), _moves(drive, observation, future)
    turning = course in (actions.TURN_LEFT, actions.TURN_RIGHT)
    wanted_mps = _TURN_MPS if turning else max(speed_mps, _CRUISE_MPS)
    lane = None if turning else moves[-1].path
    outcome = play(moves, speed_mps, wanted_mps, players, lane)

    threats, velocities = outcome.threats.max(axis=0), ground_velocities(players)
    worst = np.argsort(-threats, kind="stable")[: len(_NAMES)]
    critical = dict(zip(_NAMES, sorted(worst[threats[worst] > _THREAT]), strict=False))
    words = np.where(
        np.abs(velocities) < STANDING_MPS, "stays", np.array(list(REPLIES))[outcome.replies]
    )
    replies = [", ".join(f"{name} {row[i]}" for name, i in critical.items()) for row in words]
    names = [move.speed if move.course == course else move.course for move in moves]
    driven, near = names.index(speed), (np.hypot(*agents.boxes[:, :2].T) < _NEAR_M).sum()
    objects = (f"{name} {_describe(players, i, velocities[i])}" for name, i in critical.items())
    game = (f"if {name}: {reply}" for name, reply in zip(names, replies, strict=True))
    return Reasoning(
        observation.stamp_ns,
        scene=f"ego {speed_mps:.0f} m/s, command {observation.command}; {near} near",
        critical_objects="; ".join(objects) or "none",
        game="; ".join(game) if critical else "no reply",
        payoff=_payoff(names, outcome, driven),
        action=f"{speed}, {course}",
        responses=replies[driven] or "none",
    )
