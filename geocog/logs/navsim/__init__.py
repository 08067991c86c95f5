"""NAVSIM: OpenScene logs, synthetic second-stage scenes and nuPlan maps, without the devkits."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from geocog.logs.navsim import pickles
from geocog.logs.navsim.drive import NavsimDrive
from geocog.logs.navsim.filters import SceneFilter, read_filter
from geocog.logs.navsim.frames import logged_frame, synthetic_frame, synthetic_future
from geocog.logs.source import Scene, Selection, Source
from geocog.scene.errors import DriveError

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


def _logs(root: Path, split: str | None = None) -> dict[str, Path]:
    folders = (root / name for name in ("navsim_logs", "meta_datas"))
    return {
        log.stem: log for folder in folders for log in sorted(folder.glob(f"{split or '*'}/*.pkl"))
    }


class Navsim(Source):
    """OpenScene's root. A drive's name is `LOG/TOKEN`, or `FILE/TOKEN` for a synthetic scene."""

    kind, options = "NAVSIM", ("scenes", "split", "topics")

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__(path, selection)
        self.filter = (
            read_filter(Path(selection.split))
            if selection.split
            else SceneFilter(frame_interval=1 if selection.scenes else None)
        )
        wanted, logs = self.filter.log_names, _logs(path, self.filter.data_split)
        self._logs = {name: logs[name] for name in sorted(logs) if wanted is None or name in wanted}
        if missing := (wanted or frozenset()) - logs.keys():
            raise DriveError(
                f"{path} lacks {len(missing)} logs of {self.filter.name}, such as {min(missing)}"
            )
        self._stage_two = path / self.filter.name
        found = self._stage_two.glob("synthetic_scene_pickles/*.pkl")
        self._synthetic = {
            file.stem: file for file in sorted(found) if self.filter.include_synthetic_scenes
        }
        if self.filter.include_synthetic_scenes and not self._synthetic:
            raise DriveError(f"{self._stage_two} holds no synthetic_scene_pickles")
        self._maps = Path(os.environ.get("NUPLAN_MAPS_ROOT") or path / "maps")
        self.files = [
            *self._logs.values(),
            *self._synthetic.values(),
            *self._maps.glob("*/*/map.gpkg"),
        ]
        self.files += [Path(selection.split)] if selection.split else []
        self._last: tuple[Path, Any] | None = None

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(_logs(path))

    def _load(self, path: Path) -> Any:
        """Neighbouring scenes share a log, so the last one is kept."""
        if self._last is None or self._last[0] != path:
            self._last = path, pickles.load(path)
        return self._last[1]

    def _recorded(self) -> Iterator[Scene]:
        rules = self.filter
        length = rules.num_history_frames + rules.num_future_frames
        for name, path in self._logs.items():
            frames = self._load(path)
            for first in range(0, len(frames) - length + 1, rules.frame_interval or length):
                now = frames[first + rules.num_history_frames - 1]
                listed = rules.tokens is None or now["token"] in rules.tokens
                if listed and (len(now["roadblock_ids"]) or not rules.has_route):
                    yield Scene(now["token"], f"{name}/{now['token']}", name)

    def _follow_ups(self) -> Iterator[Scene]:
        rules = self.filter
        paired = {
            token for *_, pairs in rules.reactive_all_mapping for pair in pairs for token in pair
        }
        wanted = paired or rules.reactive_synthetic_initial_tokens or rules.synthetic_scene_tokens
        for name, path in self._synthetic.items():
            about = self._load(path)["scene_metadata"]
            if (token := about["initial_token"]) in (wanted or [token]):
                yield Scene(token, f"{name}/{token}", about["log_name"])

    def _all_scenes(self) -> list[Scene]:
        try:
            recorded = itertools.islice(self._recorded(), self.filter.max_scenes)
            return [*recorded, *self._follow_ups()]
        except _MALFORMED as error:
            raise DriveError(
                f"{self.path} holds a pickle that is not NAVSIM's: {error!r}"
            ) from None

    def drive(self, name: str) -> NavsimDrive:
        try:
            return self._drive(*name.split("/"))
        except _MALFORMED as error:
            raise DriveError(f"the scene {name} is incomplete: {error!r}") from None

    def _drive(self, file: str, token: str) -> NavsimDrive:
        past, chosen = self.filter.num_history_frames, self.selection.topics
        if file in self._synthetic:
            scene = self._load(self._synthetic[file])
            history = list(map(synthetic_frame, scene["frames"][:past]))
            places = (
                self._stage_two / "sensor_blobs",
                (self._maps, scene["scene_metadata"]["map_name"]),
            )
            return NavsimDrive(token, history, (), synthetic_future(scene), *places, chosen)
        log = self._load(path := self._logs[file])
        now = [frame["token"] for frame in log].index(token)
        frames = list(
            map(logged_frame, log[now + 1 - past : now + 1 + self.filter.num_future_frames])
        )
        places = (
            self.path / "sensor_blobs" / path.parent.name,
            (self._maps, log[now]["map_location"]),
        )
        return NavsimDrive(token, frames[:past], frames[past:], (), *places, chosen)
