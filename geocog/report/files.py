"""What all reports share."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import jinja2

from geocog.scene.errors import ConfigError


def refuse_foreign(out: Path, kind: str, names: Sequence[str]) -> None:
    """Of the files with these names, only those of an earlier report of `kind` may be replaced."""
    if taken := [name for name in names if (out / name).exists()]:
        try:
            ours = json.loads((out / "report.json").read_bytes())["kind"] == kind
        except (OSError, ValueError, LookupError, TypeError):
            ours = False
        if not ours:
            raise ConfigError(f"{out / taken[0]} is not from `{kind}`; choose another --out")


def _figure(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.3f}"


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["figure"] = _figure
    return environment.get_template(template).render(**values)
