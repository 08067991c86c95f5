"""Makes an untrained model from a design: networks, tokenizer and templates."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import nn

from geocog.models import geocot_text as text
from geocog.models.backbones import Backbone, family
from geocog.models.config import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    BackboneConfig,
    GeoCotConfig,
    GeometryConfig,
)
from geocog.models.designs import BACKBONES, GEOMETRY_MODELS, GeoCotDesign
from geocog.models.geocot import GeoCot
from geocog.models.geometry import Geometry
from geocog.models.template import Level, Slot, Text
from geocog.models.tokenizer import tiny_tokenizer
from geocog.scene.ego import DIRECTIONS
from geocog.scene.errors import ConfigError
from geocog.scene.views import VirtualCamera

_SAFELY: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False}


@contextlib.contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot load {source!r}: {str(error).splitlines()[0]}") from None


def _architecture(source: str, pretrained: bool, built_in: dict[str, dict[str, Any]]) -> Any:
    if pretrained:
        with _loading(source):
            return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if source not in built_in:
        raise ConfigError(f"no built-in shape {source!r}; choose from {', '.join(built_in)}")
    return transformers.AutoConfig.for_model(**copy.deepcopy(built_in[source]))


def _network(loader: Any, source: str, pretrained: bool, architecture: Any) -> Any:
    if not pretrained:
        return loader.from_config(architecture)
    with _loading(source):
        return loader.from_pretrained(source, dtype=torch.float32, **_SAFELY)


@torch.no_grad()
def _add_tokens(model: Any, tokenizer: Tokenizer, marks: Sequence[str], levels: int) -> None:
    """Neighbouring levels start with similar embeddings, so that their order need not be learnt."""
    level_tokens = [Level.token(index) for index in range(levels)]
    tokenizer.add_special_tokens([*marks, *level_tokens])
    # safetensors stores no shared tensors.
    for config in (model.config, model.config.text_config):
        config.tie_word_embeddings = False
    head = model.get_output_embeddings()
    head.weight = nn.Parameter(head.weight.clone())
    if tokenizer.get_vocab_size() > model.config.text_config.vocab_size:
        model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False)
    rows = torch.tensor([tokenizer.token_to_id(token) for token in level_tokens], dtype=torch.int64)
    for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        width = table.shape[1]
        angles = torch.arange(levels)[:, None] * torch.logspace(-3, 0, width)
        table[rows] = torch.sin(angles + 2 * torch.pi * torch.rand(width)) * table.std()


def create_backbone(
    source: str, pretrained: bool, texts: Sequence[str], marks: Sequence[str], levels: int
) -> tuple[Backbone, Tokenizer]:
    """A backbone with `marks` and `levels` as tokens. `texts` shape a tiny tokenizer."""
    architecture = _architecture(source, pretrained, BACKBONES)
    kind = family(architecture.model_type)
    model = _network(transformers.AutoModelForImageTextToText, source, pretrained, architecture)
    if pretrained:
        with _loading(source):
            loaded = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        tokenizer = loaded.backend_tokenizer
    else:
        tokenizer = tiny_tokenizer(texts)
    _add_tokens(model, tokenizer, [*kind.chat.special, *marks], levels)
    config = BackboneConfig(
        architecture=model.config.to_dict(),
        mean=kind.mean,
        std=kind.std,
        multimodal_positions=kind.multimodal_positions,
    )
    return kind(config, model), tokenizer


def image_slot(backbone: Backbone, camera: VirtualCamera, first: int = 0) -> Slot:
    side = backbone.token_px(backbone.model.config)
    if camera.width % side or camera.height % side:
        raise ConfigError(f"this backbone needs a camera whose sides are multiples of {side}")
    columns = camera.width // side
    return Slot(first=first, count=camera.height // side * columns, columns=columns)


def _create_geometry(design: GeoCotDesign) -> tuple[Geometry, GeometryConfig]:
    architecture = _architecture(design.geometry, design.pretrained, GEOMETRY_MODELS)
    if architecture.model_type != "dinov2":
        raise ConfigError(f"the geometry model must be a dinov2, not {architecture.model_type!r}")
    model = _network(transformers.AutoModel, design.geometry, design.pretrained, architecture)
    width, height = design.geometry_px
    config = GeometryConfig(
        architecture=model.config.to_dict(),
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        width=width,
        height=height,
    )
    return Geometry(config, model), config


def create_geocot(design: GeoCotDesign) -> GeoCot:
    """New weights come from torch's global generator."""
    names = [f" {name}, {name}" for name in (*text.CATEGORIES, text.NO_REGION, *DIRECTIONS)]
    punctuation = "History: (+0, -0), (-0, +0)]\nVelocity\nAcceleration\nCommand <0>, [PT, (+0"
    levels = text.LEVELS if design.grammar == "compact" else 0
    backbone, tokenizer = create_backbone(
        design.backbone,
        design.pretrained,
        [text.INSTRUCTION, punctuation, *names],
        [text.GEOMETRY_MARKER],
        levels,
    )
    geometry, geometry_config = _create_geometry(design)
    image, chat = image_slot(backbone, design.camera), backbone.chat
    sampled = Slot(first=image.count, count=design.regions * design.grid**2)
    times_s = tuple(design.step_s * (step + 1) for step in range(design.steps))
    config = GeoCotConfig(
        backbone=backbone.config,
        geometry=geometry_config,
        camera=design.camera,
        history_s=design.history_s,
        times_s=times_s,
        regions=design.regions,
        grid=design.grid,
        # All that never changes comes first, where it stays cached from frame to frame.
        prompt=(
            Text(text=chat.user + text.INSTRUCTION + chat.image_start),
            image,
            Text(text=chat.image_end),
            *text.status_template(design.grammar, design.history_s),
            Text(text=chat.assistant),
        ),
        grounding=text.grounding_template(design.grammar, design.regions),
        trajectory=text.trajectory_template(design.grammar, times_s, sampled),
    )
    model = GeoCot(config, tokenizer, backbone, geometry)
    # Geometry tokens start at the size of word embeddings, so that they do not swamp the context.
    scale = float(backbone.text.embed_tokens.weight.detach().std())
    nn.init.constant_(model.geometric_proj.output_norm.weight, scale)
    return model.eval()
