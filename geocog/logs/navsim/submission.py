"""A leaderboard submission, which names NAVSIM's classes without needing them."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from geocog.scene.errors import ConfigError
from geocog.scene.files import parse_yaml
from geocog.scene.poses import Floats
from geocog.scene.schema import Schema, validated

TIMES_S = np.arange(1, 9) / 2
_SYNTHETIC_TOKEN_LENGTH = 17
_CLASSES = {
    "Trajectory": "navsim.common.dataclasses",
    "TrajectorySampling": "nuplan.planning.simulation.trajectory.trajectory_sampling",
}


class Team(Schema):
    team_name: str
    authors: str
    email: str
    institution: str
    country: str


def read_team(path: Path) -> Team:
    return validated(Team, parse_yaml(path.read_bytes(), path, typed=False), path, ConfigError)


class Trajectory:
    def __init__(self, poses: Floats) -> None:
        self.poses, self.trajectory_sampling = poses, TrajectorySampling()


class TrajectorySampling:
    def __init__(self) -> None:
        self.num_poses, self.time_horizon, self.interval_length = 8, 4.0, 0.5


class _Pickler(pickle._Pickler):
    """The pure Python one: the compiled one insists on importing each class that it names."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, np.ndarray):
            # As numpy 2 pickles an array, the official numpy 1.23 cannot load it.
            return np.array, (thing.tolist(), "float32")
        return NotImplemented

    def save_global(self, thing: Any, name: str | None = None) -> None:
        module = "numpy" if thing is np.array else _CLASSES[thing.__name__]
        self.write(pickle.GLOBAL + f"{module}\n{thing.__name__}\n".encode())  # type: ignore[attr-defined]


def submission(team: Team, plans: Mapping[str, Floats]) -> bytes:
    """`plans` are poses at `TIMES_S` by token. Synthetic scenes among them make it two-stage."""
    stages: list[dict[str, Trajectory]] = [{}, {}]
    for token, poses in plans.items():
        stages[len(token) == _SYNTHETIC_TOKEN_LENGTH][token] = Trajectory(poses)
    content = team.model_dump(exclude={"country"}) | {"country / region": team.country}
    if stages[1]:
        content |= {"first_stage_predictions": stages[:1], "second_stage_predictions": stages[1:]}
    else:
        content["predictions"] = stages[:1]
    _Pickler(file := io.BytesIO(), protocol=2).dump(content)
    return file.getvalue()
