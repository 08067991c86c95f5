import argparse
import json
import math
from typing import Any

import yaml

from geocog.cli.options import selection
from geocog.logs.drive import Drive
from geocog.logs.sources import BagSource, only_drive, open_source
from geocog.metrics.bench2drive import result_files, scores
from geocog.runtime.bundle import MANIFEST, Bundle
from geocog.scene.errors import GeocogError
from geocog.scene.observation import FRONT
from geocog.scene.poses import SECOND_NS

_LISTED = 20


def _bundle(bundle: Bundle) -> dict[str, Any]:
    manifest, model = bundle.manifest, bundle.manifest.model
    return {
        "kind": "bundle",
        "id": bundle.id,
        "planner": model.planner,
        "backbone": model.backbone.architecture["model_type"],
        "cameras": [camera.model_dump(mode="json", exclude_none=True) for camera in model.cameras],
        "times_s": list(model.times_s),
        **manifest.model_dump(
            mode="json", include={"format_version", "training", "imported", "validation"}
        ),
    }


def _drive(drive: Drive) -> dict[str, Any]:
    track = drive.track
    return {
        "name": drive.name,
        "frames": drive.frames.get(FRONT, 0),
        "duration_s": round(int(track.stamps_ns[-1] - track.stamps_ns[0]) / SECOND_NS, 2),
        "distance_m": round(track.distance_m, 2),
        "heading_change_deg": round(math.degrees(track.heading_change_rad), 2),
        "cameras": drive.frames,
        "commands": "derived from the future" if drive.commands_from_future else "recorded",
        "reading": list(drive.notes),
    }


def _recording(arguments: argparse.Namespace) -> dict[str, Any]:
    source = open_source(arguments.path, selection(arguments))
    facts: dict[str, Any] = {"kind": source.kind.removeprefix("a ")}
    if not isinstance(source, BagSource):
        scenes = source.scenes
        facts |= {"scene_count": len(scenes), "scenes": [scene.name for scene in scenes[:_LISTED]]}
        return facts | (_drive(only_drive(source)) if len(scenes) == 1 else {})
    bag = source.bag
    topics = {topic: {"type": k, "messages": bag.counts[topic]} for topic, k in bag.kinds.items()}
    facts |= {"messages": bag.counts.total(), "topics": topics, "reading": list(bag.notes)}
    try:
        return facts | _drive(only_drive(source))
    except GeocogError as error:
        if arguments.topic or arguments.calibration:
            raise
        return facts | {"not_a_drive": str(error)}


def run(arguments: argparse.Namespace) -> None:
    if (arguments.path / MANIFEST).exists():
        facts = _bundle(Bundle.open(arguments.path))
    elif results := result_files(arguments.path):
        facts = {"kind": "Bench2Drive results", **scores(results)}
    else:
        facts = _recording(arguments)
    if arguments.json:
        print(json.dumps(facts, indent=1))
    else:
        print(yaml.safe_dump(facts, sort_keys=False, width=200, allow_unicode=True), end="")
