"""Bundles: a folder with a manifest, a tokenizer and safetensors weights."""

import hashlib
import json
import math
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field
from tokenizers import Tokenizer

from geocog import EXPERT
from geocog.models.geocot.config import GeoCotConfig
from geocog.models.wcog.config import WCogConfig
from geocog.scene.errors import BundleError, ConfigError
from geocog.scene.schema import Schema, validated

if TYPE_CHECKING:
    import torch

    from geocog.models.factory import Model

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parents[1] / "bundles"
MANIFEST, TOKENIZER, WEIGHTS = "manifest.json", "tokenizer.json", "weights.safetensors"


class TrainingDrive(Schema):
    """`first_ns` and `last_ns` let a replay recognise a drive under another name."""

    name: str
    frames: int
    first_ns: int
    last_ns: int
    simulated: bool = False


class TrainingStage(Schema):
    """`before` and `after` are its metrics on the held-out scenes, if there were any."""

    task: str
    steps: int
    before: dict[str, float]
    after: dict[str, float]


class Training(Schema):
    drives: tuple[TrainingDrive, ...]
    steps: int
    speed_range_mps: tuple[float, float]
    labels: str
    stages: tuple[TrainingStage, ...] = ()


class Validation(Schema):
    """Results on drives that were held out of training."""

    drives: tuple[str, ...]
    metrics: dict[str, float]


class Manifest(Schema):
    """`validation` is None for unvalidated weights. `imported` names others' trained weights."""

    format_version: Literal[1, 2]
    model: GeoCotConfig | WCogConfig = Field(discriminator="planner")
    training: Training | None = None
    validation: Validation | None = None
    tokenizer_sha256: str
    weights_sha256: str
    imported: str | None = None

    @cached_property
    def id(self) -> str:
        """Equal for bundles that plan alike."""
        content = self.model_dump_json(
            exclude={"format_version", "training", "validation", "imported"}
        )
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @property
    def speed_range_mps(self) -> tuple[float, float]:
        return self.training.speed_range_mps if self.training else (0.0, math.inf)

    @property
    def simulator_only(self) -> bool:
        """Whether all the driving that it learnt from was simulated."""
        drives = self.training.drives if self.training else ()
        return bool(drives) and not self.imported and all(drive.simulated for drive in drives)

    @property
    def trained(self) -> bool:
        return bool(self.imported or (self.training and self.training.steps))


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: str | Path) -> "Bundle":
        """Open a folder or a hub id, and check that every file is whole."""
        path = _locate(str(source), [MANIFEST, TOKENIZER, WEIGHTS])
        manifest = _read_manifest(path / MANIFEST)
        digests = {TOKENIZER: manifest.tokenizer_sha256, WEIGHTS: manifest.weights_sha256}
        for name, digest in digests.items():
            if not (path / name).is_file() or sha256(path / name) != digest:
                raise BundleError(
                    f"{path / name} is missing, cut short or altered; copy the bundle again"
                )
        return cls(path, manifest)

    @property
    def id(self) -> str:
        return self.manifest.id

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self.path / TOKENIZER))

    def load_model(self, dtype: "torch.dtype | None" = None) -> "Model":
        """By default in float32, however the weights are stored."""
        import safetensors.torch
        import torch

        from geocog.models.factory import load_model

        weights = safetensors.torch.load_file(self.path / WEIGHTS)
        try:
            return load_model(self.manifest.model, self.tokenizer, weights, dtype or torch.float32)
        except (RuntimeError, ValueError, TypeError, LookupError, ConfigError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BundleError(
                f"the weights in {self.path} do not fit its manifest: {cause}"
            ) from None


def read_manifest(source: str) -> Manifest:
    """Without reading or fetching the weights."""
    return _read_manifest(_locate(source, [MANIFEST]) / MANIFEST)


def _locate(source: str, files: list[str]) -> Path:
    if source == EXPERT:
        raise BundleError(f"{EXPERT} drives in the simulator only; try `geocog sim`")
    path = Path(source).expanduser()
    if path.is_dir():
        return path.resolve()
    if source in (shipped.name for shipped in SHIPPED.glob("*")):
        return SHIPPED / source
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) or path.parent.exists():
        raise BundleError(f"there is no bundle folder {source!r}; `geocog train` writes one")
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(source, allow_patterns=files))
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise BundleError(
            f"{source!r} is neither a folder nor a bundle on the hub: {cause}"
        ) from None


def _read_manifest(path: Path) -> Manifest:
    try:
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BundleError(f"{path.parent} is not a bundle: it has no {MANIFEST}") from None
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path} is not valid JSON: {error}") from None
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BundleError(f"{path} has format version {version}; upgrade geocog to read it")
    return validated(Manifest, data, path, BundleError)


def check_free(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise BundleError(f"{path} already exists; choose another folder for the bundle")


def save_bundle(
    model: "Model",
    path: Path,
    training: Training | None = None,
    imported: str | None = None,
    validation: Validation | None = None,
) -> Bundle:
    """Write a new bundle, all at once or not at all."""
    import safetensors.torch

    from geocog.models.upstream import stored_weights

    check_free(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        folder = Path(scratch, "bundle")
        folder.mkdir()
        model.tokenizer.save(str(folder / TOKENIZER))
        safetensors.torch.save_file(stored_weights(model), folder / WEIGHTS)
        # safetensors writes for the owner alone, and a node may run as another user.
        (folder / WEIGHTS).chmod((folder / TOKENIZER).stat().st_mode)
        manifest = Manifest(
            format_version=2,
            model=model.config,
            training=training,
            imported=imported,
            validation=validation,
            tokenizer_sha256=sha256(folder / TOKENIZER),
            weights_sha256=sha256(folder / WEIGHTS),
        )
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        folder.rename(path)
    return Bundle(path.resolve(), _read_manifest(path / MANIFEST))
