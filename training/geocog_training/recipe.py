"""Recipes: typed YAML files that say what to train, on what, and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from geocog.logs.source import Selection
from geocog.models.designs import SIZES, GeoCotDesign, WCogDesign
from geocog.scene.errors import ConfigError
from geocog.scene.files import parse_yaml
from geocog.scene.schema import Schema, validated
from geocog.sim.seeds import family_of, name_of, parse_seeds
from geocog_training.stages import GEOCOT_STAGES, WCOG_STAGES, Stage

# A link to training/recipes, so that a wheel holds them too.
RECIPES = Path(__file__).parent / "recipes"


class Data(Schema):
    """A bag, a dataset, `sim:A:B`, or a JSONL file of conversations.

    `labels` is a folder from `geocog label`; what it lacks is made by rule. Frames are about
    `every_s` apart, and closer where the speed changes. In the simulator, the `driver` is the
    expert, or one who errs now and then; either way the label is the expert's plan.
    """

    path: Path
    scenes: tuple[str, ...] = ()
    split: str | None = None
    topics: dict[str, str] = Field(default_factory=dict)
    calibration: Path | None = None
    labels: Path | None = None
    every_s: float = Field(default=0.0, ge=0, le=60)
    driver: Literal["expert", "disturbed"] = "expert"

    @property
    def selection(self) -> Selection:
        return Selection(self.scenes, self.split, self.topics, self.calibration)


def _episodes(seeds: str | None, stage: Stage, **how: Any) -> Data | None:
    if not seeds:
        return None
    names = [name_of(seed) for seed in parse_seeds(seeds) if family_of(seed) in stage.families]
    if not names:
        raise ConfigError(f"{stage.task}: none of the seeds {seeds} is of its families")
    return Data(path=Path(f"sim:{seeds}"), scenes=tuple(names), **how)


class _Head(Schema):
    planner: Literal["geocot", "wcog"] = "geocot"
    size: Literal["nano", "small", "paper"] = "small"


class Recipe(_Head):
    """In a file, `model` holds only what differs from the standard design of `size`.

    With `init`, training goes on from that bundle, whose design it keeps.
    """

    init: str | None = None
    data: tuple[Data, ...] = ()
    validation: float = Field(default=0.1, ge=0, lt=1)
    regions: Literal["planning", "objects"] = "planning"
    blank: bool = False
    seed: int = Field(default=0, ge=0)
    model: GeoCotDesign | WCogDesign
    stages: tuple[Stage, ...] = ()
    # These change how a run is carried out, and so may change when it is resumed.
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    cache_features: bool = True
    loaders: int = Field(default=0, ge=0, le=256)
    checkpoint_s: float = Field(default=300.0, ge=0)
    run: Path | None = None

    def joining(self, stage: Stage) -> tuple[Data | None, Data | None]:
        """The stage's `more_episodes`, and its `own_episodes`, whose frames are twice as close."""
        first = self.data[0]
        return (
            _episodes(stage.more_episodes, stage, every_s=first.every_s, driver=first.driver),
            _episodes(stage.own_episodes, stage, every_s=first.every_s / 2),
        )


class GeoCotRecipe(Recipe):
    model: GeoCotDesign
    stages: tuple[GEOCOT_STAGES, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _chain_by_default(cls, data: Any) -> Any:
        stages = data.get("stages") if isinstance(data, dict) else None
        for stage in stages if isinstance(stages, list) else ():
            if isinstance(stage, dict):
                stage.setdefault("task", "chain")
        return data


class WCogRecipe(Recipe):
    model: WCogDesign
    stages: tuple[WCOG_STAGES, ...] = ()


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _override(data: Any, setting: str) -> None:
    key, equals, value = setting.partition("=")
    try:
        *parents, last = (int(name) if name.isdigit() else name for name in key.split("."))
        for name in parents:
            data = data[int(name)] if isinstance(data, list) else data.setdefault(name, {})
        data[last] = parse_yaml(value, setting)
    except (LookupError, TypeError, ValueError, AttributeError):
        equals = ""
    if not equals:
        raise ConfigError(f"cannot apply {setting!r}; a setting looks like stages.0.epochs=3")


def load_recipe(name: str, settings: Sequence[str] = ()) -> Recipe:
    """Read a file or a shipped recipe, and apply `dotted.key=value` settings."""
    path = Path(name) if Path(name).is_file() else RECIPES / f"{name}.yaml"
    if not path.is_file():
        shipped = ", ".join(sorted(recipe.stem for recipe in RECIPES.glob("*.yaml")))
        raise ConfigError(f"there is no recipe {name!r}; give a YAML file or one of {shipped}")
    data = parse_yaml(path.read_bytes(), path)
    for setting in settings:
        _override(data, setting)
    if not isinstance(data, dict):
        raise ConfigError(f"{path} is not a recipe: it holds no keys")
    head = validated(
        _Head, {k: data[k] for k in ("planner", "size") if k in data}, path, ConfigError
    )
    if data.get("init") and data.get("model"):
        raise ConfigError(f"{path}: `init` brings its own design; add model={{}}")
    data = _merged({"model": SIZES[head.planner][head.size].model_dump()}, data)
    return validated(
        WCogRecipe if head.planner == "wcog" else GeoCotRecipe, data, path, ConfigError
    )
