"""The official splits of nuScenes, as its devkit defines them."""

from geocog.scene.errors import DriveError

# Scene numbers. The rest of v1.0-trainval is `train`, and all of v1.0-test is `test`.
_LISTED = {
    "val": """
3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630
632-638 770-771 775 777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972
1059-1073
""",
    "mini_val": "103 916",
    "mini_train": "61 553 655 757 796 1077 1094 1100",
}
NAMES = ("train", "test", *_LISTED)


def _listed(split: str) -> set[str]:
    ranges = (list(map(int, entry.split("-"))) for entry in _LISTED[split].split())
    return {f"scene-{n:04}" for ends in ranges for n in range(ends[0], ends[-1] + 1)}


def split_scenes(split: str, version: str, present: set[str]) -> set[str]:
    """All of the split, or an error: a score on a part of it must not pass for the official one."""
    if split not in NAMES:
        raise DriveError(f"nuScenes has no split {split!r}; choose from {', '.join(NAMES)}")
    if split in _LISTED:
        wanted, whole = _listed(split), _listed(split) <= present
    else:
        wanted, whole = (
            present - _listed("val"),
            version.endswith(split.replace("train", "trainval")),
        )
    if not whole:
        raise DriveError(f"{version} does not hold all of the {split} split")
    return wanted
