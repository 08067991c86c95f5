"""Vision-language models from `transformers`, behind one interface."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import nn

from geocog.models import upstream
from geocog.models.backbones.base import Backbone
from geocog.models.backbones.internvl import InternVl
from geocog.models.backbones.qwen import Qwen25Vl
from geocog.models.backbones.smolvlm import SmolVlm
from geocog.models.config import BackboneConfig
from geocog.models.shapes import BACKBONES, built_in
from geocog.models.template import Level
from geocog.models.tokenizer import tiny_tokenizer
from geocog.scene.errors import ConfigError
from geocog.scene.views import VirtualCamera

__all__ = ["Backbone", "create_backbone", "load_backbone", "wrap_backbone"]

_FAMILIES: dict[str, type[Backbone]] = {
    "smolvlm": SmolVlm,
    "qwen2_5_vl": Qwen25Vl,
    "internvl": InternVl,
}


def _family(model_type: object) -> type[Backbone]:
    if model_type not in _FAMILIES:
        hint = "; InternVL's repositories that end in -hf have that" * (
            model_type == "internvl_chat"
        )
        known = ", ".join(_FAMILIES)
        raise ConfigError(f"no backbone of type {model_type!r}; choose from {known}{hint}")
    return _FAMILIES[str(model_type)]


def load_backbone(
    config: BackboneConfig, camera: VirtualCamera, weights: upstream.Weights, dtype: torch.dtype
) -> Backbone:
    kind = _family(config.architecture.get("model_type"))
    architecture = upstream.architecture(config.architecture)
    model = upstream.network(getattr(transformers, kind.upstream), architecture, weights, dtype)
    return kind(config, model, camera)


def wrap_backbone(model: Any, camera: VirtualCamera) -> Backbone:
    """Unties the output layer, because safetensors stores no shared tensors."""
    kind, head = _family(model.config.model_type), model.get_output_embeddings()
    if head.weight is model.get_input_embeddings().weight:
        head.weight = nn.Parameter(head.weight.detach().clone())
    model.config.tie_word_embeddings = model.config.text_config.tie_word_embeddings = False
    config = BackboneConfig(
        architecture=model.config.to_dict(),
        mean=kind.mean,
        std=kind.std,
        multimodal_positions=kind.multimodal_positions,
    )
    return kind(config, model, camera)


@torch.no_grad()
def _add_tokens(model: Any, tokenizer: Tokenizer, marks: Sequence[str], levels: int) -> None:
    """Neighbouring levels start with similar embeddings, so that their order need not be learnt."""
    level_tokens = [Level.token(index) for index in range(levels)]
    tokenizer.add_special_tokens([*marks, *level_tokens])
    if tokenizer.get_vocab_size() > model.config.text_config.vocab_size:
        model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False)
    rows = torch.tensor([tokenizer.token_to_id(token) for token in level_tokens], dtype=torch.int64)
    for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        width = table.shape[1]
        angles = torch.arange(levels)[:, None] * torch.logspace(-3, 0, width)
        table[rows] = torch.sin(angles + 2 * torch.pi * torch.rand(width)).to(table) * table.std()


def create_backbone(
    source: str,
    pretrained: bool,
    camera: VirtualCamera,
    dtype: torch.dtype,
    texts: Sequence[str],
    marks: Sequence[str],
    levels: int,
) -> tuple[Backbone, Tokenizer]:
    """A backbone with `marks` and `levels` as tokens. `texts` shape a tiny tokenizer."""
    loader = transformers.AutoModelForImageTextToText
    if pretrained:
        safely = {"trust_remote_code": False}
        with upstream.loading(source):
            settings, _ = transformers.PreTrainedConfig.get_config_dict(source)
            kind = _family(settings.get("model_type"))
            model, found = loader.from_pretrained(
                source, dtype=dtype, use_safetensors=True, output_loading_info=True, **safely
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, **safely
            ).backend_tokenizer
        if found["missing_keys"]:
            raise ConfigError(f"{source} lacks the weight {min(found['missing_keys'])}")
    else:
        model = loader.from_config(upstream.architecture(built_in(BACKBONES, source)), dtype=dtype)
        kind, tokenizer = _family(model.config.model_type), tiny_tokenizer(texts)
    _add_tokens(model, tokenizer, [*kind.chat.special, *marks], levels)
    return wrap_backbone(model, camera), tokenizer
