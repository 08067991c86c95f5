"""The released GeoCoTDrive NAVSIM checkpoint as a model, with every key accounted for."""

from pathlib import Path

import torch
import transformers

from geocog.models import upstream
from geocog.models.backbones import wrap_backbone
from geocog.models.designs import NUPLAN_FRONT
from geocog.models.geocot.config import GeoCotConfig
from geocog.models.geocot.model import GeoCot
from geocog.models.geocot.release_prompt import HISTORY_S, loose_number, read_prompt
from geocog.models.geocot.text import GEOMETRY_MARKER, PROSE
from geocog.models.geometry.loading import create_geometry, from_makers
from geocog.models.status import AXES, listed
from geocog.models.template import Slot, Text, Words
from geocog.scene.errors import ConfigError

_REGIONS, _TIMES_S = 3, tuple(step / 2 for step in range(1, 9))
_GEOMETRY_PX = {"da3": (504, 504), "vggt": (518, 294)}


def import_release(checkpoint: str, release: Path, geometry_source: str | None = None) -> GeoCot:
    """The wording around its boxes and poses was never published, so that part is left free."""
    system, question = read_prompt(release)
    settings, weights = upstream.read_checkpoint(checkpoint)
    own = settings.pop("geometric_config", None) or {}
    kind = str(own.get("geometric_model_type")).lower()
    if settings.get("model_type") != "qwen2_5_vl" or kind not in _GEOMETRY_PX:
        raise ConfigError(
            f"{checkpoint} is not a Qwen2.5-VL with a geometric_config of da3 or vggt"
        )
    if own.get("interleaved") != "local" or not isinstance(grid := own.get("roi_size"), int):
        raise ConfigError(
            f"{checkpoint} does not sample boxes: it needs interleaved: local and a roi_size"
        )
    frozen, projector = (upstream.take(weights, f"geometric_{part}.") for part in ("model", "proj"))
    dtype, camera = next(iter(weights.values()), torch.zeros(0)).dtype, NUPLAN_FRONT
    if bool(frozen) == bool(geometry_source):
        advice = "drop --geometry" if frozen else f"name its {kind} model with --geometry"
        raise ConfigError(f"{checkpoint} holds {'a' if frozen else 'no'} geometry model; {advice}")
    if geometry_source:
        geometry = create_geometry(geometry_source, True, _GEOMETRY_PX[kind], camera, dtype)
    else:
        geometry = from_makers(frozen, _GEOMETRY_PX[kind], camera, dtype)
    qwen = transformers.Qwen2_5_VLForConditionalGeneration
    model = upstream.network(qwen, upstream.architecture(settings), weights, dtype)
    backbone = wrap_backbone(model, camera)
    with upstream.loading(checkpoint):
        folder = upstream.checkpoint_folder(checkpoint)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    chat, image = backbone.chat, backbone.image_slot()
    poses = (
        listed("(", ([loose_number(f"pose{index}.{axis}")] for axis in AXES), ", ", ")")
        for index in range(len(_TIMES_S))
    )
    config = GeoCotConfig(
        backbone=backbone.config,
        geometry=geometry.config,
        camera=camera,
        history_s=HISTORY_S,
        times_s=_TIMES_S,
        regions=_REGIONS,
        grid=grid,
        prompt=(
            Text(text="<|im_start|>system\n"),
            *system,
            Text(text="<|im_end|>\n" + chat.user + chat.image_start),
            image,
            Text(text=chat.image_end),
            *question,
            Text(text=chat.assistant),
        ),
        grounding=(Words(name=PROSE, until=GEOMETRY_MARKER, most=256),),
        trajectory=(
            Slot(first=image.count, count=_REGIONS * grid**2),
            Words(name="preface", until="[", most=64),
            *listed("PT, ", poses, ", ", "]"),
        ),
    )
    imported = GeoCot(config, tokenizer.backend_tokenizer, backbone, geometry)
    upstream.load_own(imported.geometric_proj, projector)
    return imported.eval()
