"""What each node does with a frame, apart from ROS."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from geocog import CONSTANT_VELOCITY
from geocog.logs import wire
from geocog.logs.agent_messages import percept_messages
from geocog.logs.plan_messages import plan_messages
from geocog.planners import (
    Perceiver,
    Planner,
    WCogOptions,
    load_perceiver,
    load_planner,
    open_bundle,
)
from geocog.planners.base import Thought
from geocog.planners.wcog import WCogPlanner
from geocog.scene.errors import ConfigError
from geocog.scene.observation import Observation
from geocog.scene.schema import validated
from geocog.scene.synthetic import synthetic_observations

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    """`messages` are by output name. `cameras` were used, and `faults` kept others out."""

    messages: dict[str, Any]
    latency_ms: Mapping[str, float]
    cameras: Sequence[str]
    faults: Sequence[str] = ()
    passes: int = 0


class Job(ABC):
    """`parameters` gives the default and description of each of its own; `outputs` their types.

    A job that `takes_tokens` reads a perception node's output in place of cameras.
    """

    parameters: ClassVar[dict[str, tuple[Any, str]]] = {}
    outputs: ClassVar[dict[str, str]]
    model: Planner | Perceiver
    takes_tokens = False

    @abstractmethod
    def __init__(self, settings: Settings) -> None: ...

    @abstractmethod
    def run(self, observation: Observation) -> Result: ...

    def warm_up(self) -> None:
        """The first real frame then finds the weights in memory and the prompt prefix cached."""
        self.run(synthetic_observations(self.model.cameras, 1)[0])

    def thought(self) -> Thought | None:
        return None


class PerceptionJob(Job):
    outputs: ClassVar = {"tokens": wire.AGENT_TOKENS, "objects": wire.AGENTS, "busy": wire.BOOL}
    model: Perceiver

    def __init__(self, settings: Settings) -> None:
        self.model = load_perceiver(settings["bundle"], settings["backend"])

    def run(self, observation: Observation) -> Result:
        percept = self.model.on_host(self.model.perceive(observation))
        messages = percept_messages(percept)
        return Result(messages, percept.latency_ms, percept.cameras, self.model.faults)


class GeoCotJob(Job):
    outputs: ClassVar = {"plan": wire.PLAN, "path": wire.PATH, "regions": wire.REGIONS}
    model: Planner

    def __init__(self, settings: Settings) -> None:
        name = settings["bundle"]
        bundle = name if name == CONSTANT_VELOCITY else open_bundle(name, "geocot")
        self.model = load_planner(bundle, settings["backend"])

    def run(self, observation: Observation) -> Result:
        planner, plan = self.model, self.model.plan(observation)
        front = observation.cameras.get(planner.cameras[0].name)
        frame = front.calibration.lens.frame if front else ""
        messages = plan_messages(plan, planner.bundle_id, planner.backend, frame)
        return Result(messages, plan.latency_ms, plan.cameras, planner.faults, plan.passes)


class WCogJob(GeoCotJob):
    _defaults = WCogOptions()
    parameters: ClassVar = {
        "composed": (False, "Run perception in this process, and subscribe to the cameras."),
        "trajectory": (_defaults.trajectory, "diffusion, text or reasoned-text."),
        "seed": (_defaults.seed, "Fixes the noise that diffusion starts from."),
        "reasoning_period_s": (_defaults.reasoning_period_s, "Of Game-CoT; 0 turns it off."),
    }
    outputs: ClassVar = {
        "plan": wire.PLAN,
        "path": wire.PATH,
        "agents": wire.AGENTS,
        "reasoning": wire.REASONING,
    }

    def __init__(self, settings: Settings) -> None:
        given = {name: settings[name] for name in WCogOptions.model_fields}
        options = validated(WCogOptions, given, "parameters", ConfigError)
        self.takes_tokens = not settings["composed"]
        self.model = load_planner(
            settings["bundle"], settings["backend"], options, settings["composed"]
        )

    def warm_up(self) -> None:
        (observation,) = synthetic_observations(self.model.cameras, 1)
        if self.takes_tokens:
            assert isinstance(self.model, WCogPlanner)
            observation = dataclasses.replace(
                observation, percept=self.model.blank(observation.ego)
            )
        self.run(observation)

    def thought(self) -> Thought | None:
        return self.model.thought()
