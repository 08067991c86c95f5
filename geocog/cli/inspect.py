import argparse
import json
import math
from typing import Any

import yaml

from geocog.logs.bag import Bag
from geocog.logs.drive import Drive
from geocog.logs.sources import drive_of, open_source
from geocog.runtime.bundle import MANIFEST, Bundle
from geocog.scene.errors import GeocogError
from geocog.scene.observation import FRONT
from geocog.scene.poses import SECOND_NS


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
    source = open_source(arguments.path)
    facts: dict[str, Any]
    if isinstance(source, Bag):
        topics = {t: {"type": k, "messages": source.counts[t]} for t, k in source.kinds.items()}
        facts = {"kind": "bag", "messages": source.counts.total(), "topics": topics}
    else:
        facts = {"kind": "nuScenes", "scenes": list(source.scenes)}
    try:
        return facts | _drive(drive_of(source, arguments.scene, dict(arguments.topic)))
    except GeocogError as error:
        if arguments.scene or arguments.topic:
            raise
        return facts | {"not_a_drive": str(error)}


def run(arguments: argparse.Namespace) -> None:
    is_bundle = (arguments.path / MANIFEST).exists()
    facts = _bundle(Bundle.open(arguments.path)) if is_bundle else _recording(arguments)
    if arguments.json:
        print(json.dumps(facts, indent=1))
    else:
        print(yaml.safe_dump(facts, sort_keys=False, width=200, allow_unicode=True), end="")
