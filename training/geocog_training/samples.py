"""Teacher-forcing samples for GeoCoTDrive, from the same observations that a node builds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from geocog.logs.drive import Drive
from geocog.models.geocot import text
from geocog.models.geocot.model import GeoCot
from geocog.models.grammar import Decision
from geocog.models.status import pose_values
from geocog.scene.errors import DriveError, Failure
from geocog.scene.observation import Observation
from geocog.scene.regions import project_regions
from geocog.scene.views import VirtualCamera, Warp


@dataclass(frozen=True)
class Sample:
    """`decisions` index the supervised tokens. `visual` and `geometry` are frozen features."""

    stamp_ns: int
    speed_mps: float
    tokens: list[int]
    decisions: list[tuple[int, Decision]]
    boxes: Tensor
    visual: Tensor
    geometry: Tensor


def observations(drive: Drive, cameras: Sequence[VirtualCamera]) -> Iterator[Observation]:
    for observation in drive.observations(cameras):
        if isinstance(observation, Failure):
            raise DriveError(f"{drive.name} cannot be trained on: {observation.message}")
        yield observation


def read_samples(model: GeoCot, drive: Drive) -> Iterator[Sample]:
    """One sample for each frame that has some future."""
    warp = Warp(model.config.camera)
    for observation in observations(drive, model.config.cameras):
        if sample := _sample(model, drive, observation, warp):
            yield sample


@torch.no_grad()
def _sample(model: GeoCot, drive: Drive, observation: Observation, warp: Warp) -> Sample | None:
    config, language, codec = model.config, model.language, model.language.codec
    poses, known = drive.track.future(observation.stamp_ns, np.array(config.times_s))
    if not known.any():
        return None
    frame = observation.cameras[config.camera.name]
    regions = []
    if (agents := drive.agents(observation.stamp_ns)) is not None:
        path_m = np.vstack([np.zeros(2), poses[:, :2]])
        regions = project_regions(agents, path_m, config.camera, frame.calibration, config.regions)
    prompt = language.prompt(observation)
    grounding = codec.encode(config.grounding, text.region_values(regions, config.regions))
    trajectory = codec.encode(config.trajectory, pose_values(poses))
    decisions = [(len(prompt) + at, d) for at, d in language.answers[0].walk(grounding)]
    for at, decision in language.answers[1].walk(trajectory):
        # Poses past the end of the drive are not known, and get no loss.
        if len(codec.decode(config.trajectory, trajectory[:at])) < poses[known].size:
            decisions.append((len(prompt) + len(grounding) + at, decision))
    boxes, _ = text.read_regions(codec.decode(config.grounding, grounding), config.regions)
    image = torch.from_numpy(warp(frame))[None].to(model.geometry.places.device)
    return Sample(
        observation.stamp_ns,
        observation.ego.forward_mps,
        prompt + grounding + trajectory,
        decisions,
        torch.tensor(boxes, dtype=torch.float32),
        model.see(image)[0].cpu(),
        model.geometry(image)[0].cpu(),
    )


def answer_loss(model: GeoCot, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    """Cross-entropy and accuracy among the tokens that the grammar allows at each decision.

    That is the distribution that the decoder picks from. Forced tokens carry no loss.
    """
    language, device = model.language, model.geometry.places.device
    tokens = pad_sequence([torch.tensor(sample.tokens) for sample in samples], batch_first=True)
    positions = np.stack([language.positions(row) for row in tokens.numpy()])
    inputs = (
        tokens,
        torch.from_numpy(positions),
        torch.stack([sample.visual for sample in samples]),
        torch.stack([sample.geometry for sample in samples]),
        torch.stack([sample.boxes for sample in samples]),
    )
    logits = model(*(tensor.to(device) for tensor in inputs))
    picks = [(row, at, d) for row, sample in enumerate(samples) for at, d in sample.decisions]
    rows, indices = torch.tensor([(row, at) for row, at, _ in picks]).T
    allowed = torch.from_numpy(np.stack([np.isin(language.choices, d.tokens) for *_, d in picks]))
    targets = torch.searchsorted(torch.from_numpy(language.choices), tokens[rows, indices]).to(
        device
    )
    scores = logits[rows, indices - 1].float().masked_fill(~allowed.to(device), -torch.inf)
    accuracy = (scores.argmax(dim=1) == targets).float().mean()
    return torch.nn.functional.cross_entropy(scores, targets), accuracy
