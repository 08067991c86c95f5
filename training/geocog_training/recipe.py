"""Recipes: typed YAML files that say what to train, on what, and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from geocog.logs.source import Selection
from geocog.models.designs import SIZES, GeoCotDesign, WCogDesign
from geocog.scene.errors import ConfigError
from geocog.scene.files import parse_yaml
from geocog.scene.schema import Schema, validated

# A link to training/recipes, so that a wheel holds them too.
RECIPES = Path(__file__).parent / "recipes"


class Data(Schema):
    """A bag or a dataset; the other keys are those of a `Selection`."""

    path: Path
    scenes: tuple[str, ...] = ()
    split: str | None = None
    topics: dict[str, str] = Field(default_factory=dict)
    calibration: Path | None = None

    @property
    def selection(self) -> Selection:
        return Selection(self.scenes, self.split, self.topics, self.calibration)


class StageRecipe(Schema):
    """`chain` teaches the whole answer: regions, then the trajectory behind their geometry."""

    task: Literal["chain"] = "chain"
    epochs: int = Field(gt=0)
    batch: int = Field(default=2, gt=0)
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    warmup: float = Field(default=0.1, ge=0, lt=1)


class Recipe(Schema):
    """In a file, `model` holds only what differs from the standard design of `size`."""

    planner: Literal["geocot", "wcog"] = "geocot"
    size: Literal["nano", "small", "paper"] = "small"
    data: tuple[Data, ...] = ()
    seed: int = 0


class GeoCotRecipe(Recipe):
    model: GeoCotDesign
    stages: tuple[StageRecipe, ...] = ()


class WCogRecipe(Recipe):
    """It has no stages: the backbone gets fresh heads, and the data gives the normalisation."""

    model: WCogDesign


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


def load_recipe(name: str, settings: Sequence[str] = ()) -> GeoCotRecipe | WCogRecipe:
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
        Recipe, {k: data[k] for k in ("planner", "size") if k in data}, path, ConfigError
    )
    data = _merged({"model": SIZES[head.planner][head.size].model_dump()}, data)
    if head.planner == "wcog":
        return validated(WCogRecipe, data, path, ConfigError)
    return validated(GeoCotRecipe, data, path, ConfigError)
