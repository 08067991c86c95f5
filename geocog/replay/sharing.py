"""Shares a replay's scenes among cores, and among the processes of `accelerate launch`."""

import datetime
import functools
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from geocog.logs.source import Scene, Source
from geocog.replay.scenes import Contender, ScenePlayer, scene_file
from geocog.runtime import processor
from geocog.runtime.backends import registry
from geocog.runtime.bundle import WEIGHTS
from geocog.runtime.workers import shared

_log = logging.getLogger(__name__)
_OVERHEAD_BYTES = 1 << 30


def launch_state() -> Any:
    """accelerate's, which also picks this process's GPU, if it launched several processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return None
    from accelerate import PartialState

    # One process may finish hours before another.
    return PartialState(cpu=not registry.gpu_name(), timeout=datetime.timedelta(days=7))


def useful_workers(contender: Contender) -> int:
    """One a core, as far as memory goes. A GPU, or a set of nodes, has one."""
    if contender.ros or contender.backend in registry.GPU or launch_state():
        return 1
    weights = (contender.bundle.path / WEIGHTS).stat().st_size if contender.bundle else 0
    room = psutil.virtual_memory().available // (3 * weights + _OVERHEAD_BYTES)
    return max(min(processor.cores(), room), 1)


def _player(
    source: Source, contender: Contender, folder: Path, tick: Callable[[], object] = lambda: None
) -> Callable[[tuple[int, Scene]], None]:
    player = ScenePlayer(source, contender, folder, tick)
    return lambda entry: player.play(*entry)


def play_all(
    source: Source, scenes: Sequence[Scene], contender: Contender, folder: Path, workers: int
) -> None:
    """Play those of this process's scenes that `folder` does not hold yet."""
    folder.mkdir(parents=True, exist_ok=True)
    ours = list(enumerate(scenes))
    if state := launch_state():
        # Runs of neighbours, which share a log.
        ours = [
            (i, s) for i, s in ours if i * state.num_processes // len(scenes) == state.process_index
        ]
    left = [(index, scene) for index, scene in ours if not scene_file(folder, index).exists()]
    if done := len(ours) - len(left):
        _log.info("resuming: %d of %d scenes are done", done, len(ours))
    alone = min(workers, len(left)) <= 1
    with (
        tqdm(total=len(ours), initial=done, unit="scene", disable=None) as progress,
        tqdm(unit=" frames", disable=None if alone else True, leave=False) as frames,
    ):
        start = functools.partial(_player, source, contender, folder, *[frames.update] * alone)
        for _ in shared(start, left, workers):
            progress.update()
