"""How episodes are named. A seed fixes all of one: family, road, traffic, weather and cameras."""

import re

from geocog.scene.errors import ConfigError

FAMILIES = (
    "curves",
    "braking-lead",
    "cut-in",
    "blocked-lane",
    "merge",
    "turn",
    "roundabout",
    "pedestrian",
)
MAX_SEED, MAX_SCALE = 10_000_000, 16
_SLOT_NS = 100_000_000_000


def family_of(seed: int) -> str:
    return FAMILIES[seed % len(FAMILIES)]


def start_ns(seed: int) -> int:
    """Each episode has a time of its own, before that of any real recording."""
    return (seed + 1) * _SLOT_NS


def parse_seeds(text: str) -> range:
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?::\s*(\d{1,9})\s*)?", text)
    seeds = range(int(found[1]), int(found[2] or int(found[1]) + 1)) if found else range(0)
    if not seeds or seeds.stop > MAX_SEED:
        raise ConfigError(
            f"cannot use the seeds {text!r}; give one, or A:B for those from A up to but not "
            f"including B, below {MAX_SEED:,}"
        )
    return seeds


def name_of(seed: int) -> str:
    return f"{family_of(seed)}-{seed}"
