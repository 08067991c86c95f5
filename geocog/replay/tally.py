"""Adds up one contender's rows as they stream past, keeping only a few of them."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geocog.logs.navsim import Navsim
from geocog.logs.source import Scene, Source
from geocog.metrics.intervals import Mean
from geocog.metrics.perception import THRESHOLDS_M, average_precision
from geocog.replay.judge import PLANNER
from geocog.replay.rows import Row, read_rows
from geocog.replay.scenes import Contender, scene_file
from geocog.scene.poses import SECOND_NS

WORST, MAX_FAILURES = 10, 100
L2 = "driven/l2_m"
# With fewer scenes or logs than this, intervals resample stretches of time.
_FEW_GROUPS, _BLOCK_NS = 5, 5 * SECOND_NS


def frame_mean(row: Row, candidate: str, metric: str) -> float:
    known = [
        value for value in row["scores"].get(candidate, {}).get(metric, ()) if value is not None
    ]
    return sum(known) / len(known) if known else np.nan


def _badness(row: Row) -> float:
    """By EPDMS where there is one, and then by L2."""
    lost, error_m = 1 - frame_mean(row, PLANNER, "epdms/score"), frame_mean(row, PLANNER, L2)
    return float(np.nan_to_num(lost) * 1e6 + np.nan_to_num(error_m))


class Tally:
    """`series` holds one number a frame, and `worst` the worst frame of each of a few stretches."""

    def __init__(self, source: Source, scenes: Sequence[Scene], contender: Contender, folder: Path):
        self.contender, self._scenes, self._folder = contender, scenes, folder
        self.means: dict[str, dict[str, Mean]] = defaultdict(lambda: defaultdict(Mean))
        self.series: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self.latency_ms: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self.counts: Counter[str] = Counter()
        self.objections: Counter[str] = Counter()
        self.scene_rows: list[Row] = []
        self.failures: list[Row] = []
        self.worst: list[tuple[float, int]] = []
        self.abouts = [next(read_rows(scene_file(folder, i))) for i in range(len(scenes))]
        self.by_blocks = len({scene.group for scene in scenes}) < _FEW_GROUPS and not isinstance(
            source, Navsim
        )
        self._labels: Counter[str] = Counter()
        self._detections: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._followed: tuple[str, dict[str, str]] = "", {}
        self._totals: dict[str, Row] = {}
        if isinstance(source, Navsim):
            self._join_navsim(source)

    def _stored(self, index: int) -> Iterator[Row]:
        rows = read_rows(scene_file(self._folder, index))
        next(rows)
        return rows

    def _join_navsim(self, source: Navsim) -> None:
        kept = ("stamp_ns", "fault", "scores", "navsim")
        rows = {
            scene.name: {key: row[key] for key in kept if key in row}
            for index, scene in enumerate(self._scenes)
            for row in self._stored(index)
        }
        if any("navsim" in row for row in rows.values()):
            from geocog.replay.navsim_totals import add_totals  # It compiles the scorer.

            for name, metrics in add_totals(self._scenes, rows, source.filter).items():
                for metric, values in metrics.items():
                    for group, value in values:
                        self.means[name][metric].add(group, [value])
            self._totals = rows

    def rows(self) -> Iterator[tuple[Scene, Row]]:
        for index, scene in enumerate(self._scenes):
            for row in self._stored(index):
                yield scene, row | self._totals.get(scene.name, {})

    def add_all(self) -> None:
        stretches: dict[str, tuple[float, int]] = {}
        per_scene = {
            scene.name: (Counter[str](), defaultdict[str, Mean](Mean)) for scene in self._scenes
        }
        for number, (scene, row) in enumerate(self.rows()):
            block, (counts, means) = (
                f"{scene.group} {row['stamp_ns'] // _BLOCK_NS}",
                per_scene[scene.name],
            )
            for name, scores in row["scores"].items():
                for metric, values in scores.items():
                    self.means[name][metric].add(block if self.by_blocks else scene.group, values)
                    if name == PLANNER:
                        means[metric].add("", values)
            counts.update(frames=1, failed=int(bool(row["fault"])))
            self._add_frame(row)
            if not row["fault"]:
                stretches[block] = max(stretches.get(block, (-1.0, 0)), (_badness(row), number))
        self.worst = heapq.nlargest(WORST, stretches.values())
        for name, (counts, means) in per_scene.items():
            values = {metric: mean.value for metric, mean in means.items()}
            self.scene_rows.append(
                {"scene": name, "frames": counts["frames"], "failed": counts["failed"]} | values
            )

    def _add_frame(self, row: Row) -> None:
        self.counts.update(frames=1, failed=int(bool(row["fault"])))
        self._labels.update(row.get("labels", {}))
        if row["scene"] != self._followed[0]:
            self._followed = row["scene"], {}
        for label, track in row.get("tracks", {}).items():
            self.counts.update(
                tracked=1, switches=int(self._followed[1].get(label, track) != track)
            )
            self._followed[1][label] = track
        for name in (PLANNER, "constant_velocity"):
            self.series[name].append(frame_mean(row, name, L2))
        self.series["latency"].append(row.get("latency_ms", {}).get("total", np.nan))
        if row["fault"] and len(self.failures) < MAX_FAILURES:
            self.failures.append({key: row[key] for key in ("scene", "stamp_ns", "fault")})
        if "poses" not in row:
            return
        self.objections.update([row["guard"]["code"]] if row.get("guard") else [])
        for stage, ms in row["latency_ms"].items():
            self.latency_ms[stage].append(ms)
        for agent in row["agents"] or ():
            if "hits" in agent:
                self._detections[agent["category"]].extend([agent["score"], *agent["hits"]])
        training = self.contender.bundle and self.contender.bundle.manifest.training
        low, high = training.speed_range_mps if training else (-np.inf, np.inf)
        seen = training and any(d.first_ns <= row["stamp_ns"] <= d.last_ns for d in training.drives)
        self.counts.update(
            planned=1,
            passes=row["passes"],
            trained_on=int(bool(seen)),
            outside=int(not low - 0.5 <= row["speed_mps"] <= high + 0.5),
            partial=int(len(row["cameras"]) < len(self.contender.config.cameras)),
        )

    def detection_map(self) -> float | None:
        """The mean AP over the classes that have labels, and over the distance thresholds."""
        precisions = []
        for category, labels in self._labels.items():
            scores, *hits = np.reshape(self._detections[category], (-1, 1 + len(THRESHOLDS_M))).T
            precisions += [average_precision(scores, column > 0, labels) for column in hits]
        return float(np.mean(precisions)) if precisions else None

    def summary(self) -> dict[str, Any]:
        result: dict[str, Any] = {name: self.counts[name] for name in ("frames", "failed")}
        for prefix, name in (("", PLANNER), ("constant_velocity_", "constant_velocity")):
            errors = self.means[name][L2]
            result |= {f"{prefix}l2_avg_m": errors.value, f"{prefix}l2_by_time_m": errors.by_column}
        for key, metric in (
            ("pdms", "pdms/score"),
            ("epdms", "epdms/score"),
            ("epdms", "two-stage/combined"),
        ):
            result |= (
                {key: self.means[PLANNER][metric].value} if metric in self.means[PLANNER] else {}
            )
        if (found := self.detection_map()) is not None:
            result["detection_map"] = found
            result["identity_switches"] = self.counts["switches"]
            result["tracked_boxes"] = self.counts["tracked"]
        result["rejected"] = dict(self.objections.most_common())
        result["passes_mean"] = self.counts["passes"] / self.counts["planned"]
        result["latency_ms"] = {
            stage: dict(zip(("p50", "p99"), np.percentile(ms, [50, 99]).tolist(), strict=True))
            for stage, ms in self.latency_ms.items()
        }
        return result

    def caveats(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        bundle, counts, found = self.contender.bundle, self.counts, []
        if (
            bundle
            and bundle.manifest.simulator_only
            and not all(a.get("simulated") for a in self.abouts)
        ):
            found.append(
                "The bundle was trained in a simulator alone, and is for simulation. What it makes "
                "of real footage means nothing."
            )
        if bundle and not bundle.manifest.trained:
            found.append(
                "The bundle is untrained: this shows the plumbing only. What it sees, plans and "
                "writes means nothing."
            )
        elif bundle and (training := bundle.manifest.training):
            if counts["trained_on"]:
                found.append(
                    f"The bundle was trained on {counts['trained_on']} of these frames. That is a "
                    "fit to its training scene: it shows that the chain works, and nothing more."
                )
            if counts["outside"]:
                found.append(
                    "{} frames lie outside the speeds that the bundle was trained on ({:.1f} to "
                    "{:.1f} m/s).".format(counts["outside"], *training.speed_range_mps)
                )
        if bundle and any(about["from_future"] for about in self.abouts):
            found.append("Commands are derived from the path driven later, which leaks the turn.")
        if counts["partial"]:
            found.append(
                f"{counts['partial']} frames were planned without some of the bundle's cameras."
            )
        listed = sum(
            {s.drive: a["listed"] for s, a in zip(self._scenes, self.abouts, strict=True)}.values()
        )
        if every_s := self.contender.every_s:
            found.append(f"At most one frame in every {every_s:g} s was planned.")
        elif counts["frames"] < listed:
            found.append(
                f"The recording lists {listed} front images, but gave {counts['frames']} frames."
            )
        return found
