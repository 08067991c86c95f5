"""Makes a model: untrained from a design, or from a configuration and its weights."""

from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn

from geocog.models import status
from geocog.models.backbones import Backbone, create_backbone, load_backbone
from geocog.models.designs import Design, GeoCotDesign, WCogDesign
from geocog.models.geocot import text as geocot_text
from geocog.models.geocot.config import GeoCotConfig
from geocog.models.geocot.model import GeoCot
from geocog.models.geometry.loading import create_geometry, load_geometry
from geocog.models.template import Choice, Part, Slot, Text
from geocog.models.upstream import Weights, load_own, take
from geocog.models.wcog import text as wcog_text
from geocog.models.wcog.config import Normalisation, Scaling, WCogConfig
from geocog.models.wcog.model import WCog
from geocog.scene.views import VirtualCamera

Model = GeoCot | WCog


def load_model(
    config: GeoCotConfig | WCogConfig, tokenizer: Tokenizer, weights: Weights, dtype: torch.dtype
) -> Model:
    """Strictly. `dtype` is that of the `transformers` networks, which are most of the memory."""
    model: Model
    camera = config.cameras[0]
    backbone = load_backbone(config.backbone, camera, take(weights, "backbone.model."), dtype)
    if isinstance(config, GeoCotConfig):
        geometry = load_geometry(config.geometry, camera, take(weights, "geometry.model."), dtype)
        model = GeoCot(config, tokenizer, backbone, geometry)
    else:
        model = WCog(config, tokenizer, backbone)
    load_own(model, weights)
    return model.eval()


def _backbone(
    design: Design, camera: VirtualCamera, texts: Sequence[str], *marks: str
) -> tuple[Backbone, Tokenizer]:
    levels = status.LEVELS if design.grammar == "compact" else 0
    dtype, texts = getattr(torch, design.dtype), [*texts, *status.PHRASES]
    return create_backbone(design.backbone, design.pretrained, camera, dtype, texts, marks, levels)


def _prompt(
    design: Design, backbone: Backbone, instruction: str, labels: Sequence[str], *last: Part
) -> tuple[Part, ...]:
    """All that never changes comes first, where it stays cached from frame to frame."""
    chat = backbone.chat
    parts: list[Part] = [Text(text=chat.user + (design.instruction or instruction))]
    for index, label in enumerate(labels):
        image = backbone.image_slot(index)
        parts += [Text(text=label + chat.image_start), image, Text(text=chat.image_end)]
    parts += [*status.status_template(design.grammar, design.history_s), *last]
    if design.instruction != "":
        return (*parts, Text(text=chat.assistant))
    bare: list[Part] = [part for part in parts if not isinstance(part, Text)]
    # A tokenizer knows a word whole only behind a space.
    bare.insert([type(part) for part in bare].index(Choice), Text(text=" "))
    return (Text(text=chat.special[0]), *bare, Text(text=chat.special[-1]))


def _match_words(norm: nn.Module, backbone: Backbone) -> None:
    """New tokens start at the size of word embeddings, so that they do not swamp the context."""
    nn.init.constant_(norm.get_parameter("weight"), backbone.text.embed_tokens.weight.std().item())


def create_geocot(design: GeoCotDesign) -> GeoCot:
    """New weights come from torch's global generator."""
    text, camera, dtype = geocot_text, design.camera, getattr(torch, design.dtype)
    names = [f" {name}, {name}" for name in (*text.CATEGORIES, text.NO_REGION)]
    backbone, tokenizer = _backbone(
        design, camera, [design.instruction or text.INSTRUCTION, *names], text.GEOMETRY_MARKER
    )
    geometry = create_geometry(
        design.geometry, design.pretrained, design.geometry_px, camera, dtype
    )
    sampled = Slot(first=backbone.image_slot().count, count=design.regions * design.grid**2)
    config = GeoCotConfig(
        backbone=backbone.config,
        geometry=geometry.config,
        camera=camera,
        history_s=design.history_s,
        times_s=design.times_s,
        pose_code=design.pose_code,
        regions=design.regions,
        grid=design.grid,
        sampling=design.sampling,
        prompt=_prompt(design, backbone, text.INSTRUCTION, [""]),
        grounding=text.grounding_template(design.grammar, design.regions),
        trajectory=(
            sampled,
            *status.trajectory_template(design.grammar, design.times_s, design.pose_code),
        ),
    )
    model = GeoCot(config, tokenizer, backbone, geometry)
    _match_words(model.geometric_proj.output_norm, backbone)
    return model.eval()


def create_wcog(
    design: WCogDesign, normalisation: Normalisation | None = None, phrases: Sequence[str] = ()
) -> WCog:
    """Without the `normalisation` of some training data, numbers are taken as they are.

    A tiny tokenizer learns to write `phrases` briefly.
    """
    labels = [f"\n{camera.name.replace('_', ' ')}:" for camera in design.cameras]
    texts = [design.instruction or wcog_text.INSTRUCTION, *wcog_text.PHRASES, *labels, *phrases]
    backbone, tokenizer = _backbone(design, design.cameras[0], texts)
    agents = Slot(first=backbone.image_slot(len(labels)).first, count=design.agents)
    sizes = 3 * len(design.history_s) + 4, 3 * design.steps, 3 * design.steps
    motion, ego, others = (Scaling.of(np.zeros((0, size))) for size in sizes)
    config = WCogConfig(
        backbone=backbone.config,
        cameras=design.cameras,
        perception=design.perception,
        denoiser=design.denoiser,
        normalisation=normalisation or Normalisation(motion=motion, ego=ego, others=others),
        history_s=design.history_s,
        times_s=design.times_s,
        pose_code=design.pose_code,
        prompt=_prompt(
            design, backbone, wcog_text.INSTRUCTION, labels, Text(text="\nAgents:"), agents
        ),
        reasoning=wcog_text.reasoning_template(),
        trajectory=status.trajectory_template(design.grammar, design.times_s, design.pose_code),
    )
    model = WCog(config, tokenizer, backbone)
    _match_words(model.agent_proj[-1], backbone)
    return model.eval()


def create_model(design: Design) -> Model:
    if isinstance(design, GeoCotDesign):
        return create_geocot(design)
    assert isinstance(design, WCogDesign)
    return create_wcog(design)
