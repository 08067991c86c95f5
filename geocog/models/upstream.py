"""`transformers` networks to and from weights.

That library renames parameters between releases, but always reads its checkpoint format. So
weights are stored under the checkpoint's names, not the module's.
"""

import contextlib
import copy
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from geocog.scene.errors import ConfigError

Weights = dict[str, Tensor]


@contextlib.contextmanager
def loading(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise ConfigError(f"cannot load {source}: {str(error).splitlines()[0]}") from None


def architecture(settings: Mapping[str, Any]) -> Any:
    return transformers.AutoConfig.for_model(**copy.deepcopy(dict(settings)))


def take(weights: Weights, prefix: str) -> Weights:
    """Remove and return the weights under `prefix`, without it."""
    return {k.removeprefix(prefix): weights.pop(k) for k in list(weights) if k.startswith(prefix)}


def _refuse(problems: Mapping[str, Any]) -> None:
    for problem, keys in problems.items():
        if keys:
            first = min(key if isinstance(key, str) else key[0] for key in keys)
            raise ConfigError(f"{len(keys)} weights are {problem}, such as {first}")


def network(kind: Any, config: Any, weights: Weights, dtype: torch.dtype) -> Any:
    """A network of class `kind` that uses every one of `weights`, and lacks none."""
    logging = transformers.logging
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    options = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    model, found = kind.from_pretrained(
        None, config=config, state_dict=weights, dtype=dtype, **options
    )
    _refuse({name: found[f"{name}_keys"] for name in ("missing", "unexpected", "mismatched")})
    return model


def _networks(model: nn.Module) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, module in model.named_modules():
        if isinstance(module, transformers.PreTrainedModel) and not name.startswith((*found,)):
            found[f"{name}."] = module
    return found


def stored_weights(model: nn.Module) -> Weights:
    weights = dict(model.state_dict())
    for prefix, part in _networks(model).items():
        # Otherwise the names would be those of whatever file the network came from.
        part._weight_conversions = None
        stable = revert_weight_conversion(part, take(weights, prefix))
        weights |= {prefix + name: value for name, value in stable.items()}
    return {name: value.cpu().contiguous() for name, value in weights.items()}


def load_own(model: nn.Module, weights: Weights) -> None:
    """Strictly load all of `model` but its `transformers` networks."""
    theirs = tuple(_networks(model))
    own = {k: value for k, value in model.state_dict().items() if not k.startswith(theirs)}
    mismatched = [k for k in own.keys() & weights.keys() if own[k].shape != weights[k].shape]
    missing, unexpected = own.keys() - weights.keys(), weights.keys() - own.keys()
    _refuse({"missing": missing, "unexpected": unexpected, "mismatched": mismatched})
    model.load_state_dict(weights, strict=False)


def checkpoint_folder(source: str) -> Path:
    """A folder, or the configuration, tokenizer and safetensors files of a hub id."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    with loading(source):
        patterns = ["*.json", "*.txt", "*.safetensors"]
        return Path(huggingface_hub.snapshot_download(source, allow_patterns=patterns))


def read_checkpoint(source: str) -> tuple[dict[str, Any], Weights]:
    """The configuration, and the weights of every shard."""
    folder, weights = checkpoint_folder(source), Weights()
    with loading(source):
        settings = json.loads((folder / "config.json").read_bytes())
        for shard in sorted(folder.glob("model*.safetensors")):
            weights |= safetensors.torch.load_file(shard)
    if not weights:
        raise ConfigError(f"{source} holds no model*.safetensors file; pickles are not read")
    return settings, weights
