"""Checkpoints, which appear whole or not at all."""

import os
import shutil
from pathlib import Path
from typing import Any

_PREFIX = "checkpoint-"


def newest(folder: Path) -> int:
    """The step of the last checkpoint, or zero."""
    return max((int(path.name[len(_PREFIX) :]) for path in folder.glob(f"{_PREFIX}*")), default=0)


def load(accelerator: Any, folder: Path) -> int:
    if step := newest(folder):
        accelerator.load_state(folder / f"{_PREFIX}{step}")
    return step


def save(accelerator: Any, folder: Path, step: int) -> None:
    accelerator.save_state(partial := folder / ".partial")
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        # On the disk before the last one goes, in case the power does.
        for path in partial.rglob("*.*"):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        partial.rename(folder / f"{_PREFIX}{step}")
        remove(folder, before=step)
    accelerator.wait_for_everyone()


def remove(folder: Path, before: float = float("inf")) -> None:
    for path in folder.glob(f"{_PREFIX}*"):
        if int(path.name[len(_PREFIX) :]) < before:
            shutil.rmtree(path)
