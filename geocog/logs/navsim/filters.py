"""NAVSIM's own YAML files, which say what belongs to a split."""

from pathlib import Path
from typing import Any

from pydantic import Field

from geocog.scene.errors import ConfigError
from geocog.scene.files import parse_yaml
from geocog.scene.schema import Schema, validated

Pair = tuple[str, str]


class SceneFilter(Schema):
    """`reactive_all_mapping` lists the groups of a two-stage split: two consecutive recorded
    scenes, and the pairs of synthetic scenes that follow them.
    """

    name: str = ""
    data_split: str | None = None
    num_history_frames: int = Field(default=4, gt=0)
    num_future_frames: int = Field(default=10, ge=0)
    frame_interval: int | None = Field(default=None, gt=0)
    has_route: bool = True
    max_scenes: int | None = Field(default=None, gt=0)
    log_names: frozenset[str] | None = None
    tokens: frozenset[str] | None = None
    include_synthetic_scenes: bool = False
    all_mapping: Any = None
    synthetic_scene_tokens: frozenset[str] | None = None
    reactive_synthetic_initial_tokens: frozenset[str] | None = None
    non_reactive_synthetic_initial_tokens: frozenset[str] | None = None
    reactive_all_mapping: tuple[tuple[str, str, tuple[Pair, ...]], ...] = ()


def _settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ConfigError(f"there is no file {path}; give one of NAVSIM's train_test_split files")
    # As text, because some tokens look like numbers.
    data = parse_yaml(path.read_bytes(), path, typed=False)
    if not isinstance(data, dict):
        raise ConfigError(f"{path} is not a scene filter: it holds no keys")
    return {k: v for k, v in data.items() if not k.startswith("_") and v not in ("", "null", "~")}


def read_filter(path: Path) -> SceneFilter:
    """A split's file or its scene filter's. Either brings in the other, if it is in its place."""
    settings = _settings(path)
    if "data_split" in settings:
        named = [
            d["scene_filter"]
            for d in settings.get("defaults", ())
            if isinstance(d, dict) and "scene_filter" in d
        ]
        settings |= _settings(path.parent / "scene_filter" / f"{next(iter(named), path.stem)}.yaml")
    elif path.parent.name == "scene_filter" and (above := path.parent.parent / path.name).is_file():
        settings |= _settings(above)
    settings.pop("defaults", None)
    return validated(SceneFilter, settings | {"name": path.stem}, path, ConfigError)
