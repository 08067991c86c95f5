"""What the ego and the labelled agents did next, and the normalisation that follows from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from geocog.logs.drive import Drive
from geocog.models.designs import WCogDesign
from geocog.models.wcog.codes import motion
from geocog.models.wcog.config import Normalisation, Scaling
from geocog.scene.poses import SECOND_NS, Floats, compose, relative
from geocog_training.samples import observations


@dataclass(frozen=True)
class Future:
    """`ego` is `[steps, 3]` and `others` `[n, steps, 3]`: in their own frames, NaN if unknown."""

    stamp_ns: int
    speed_mps: float
    motion: Floats
    ego: Floats
    others: Floats


def _labelled(drive: Drive, stamp_ns: int) -> dict[str, Floats]:
    """World poses by identity."""
    if (agents := drive.agents(stamp_ns)) is None:
        return {}
    poses = compose(drive.track.poses_at(stamp_ns, [0.0])[0], agents.boxes[:, [0, 1, 6]])
    return dict(zip(agents.ids, poses, strict=True))


def read_futures(design: WCogDesign, drive: Drive) -> Iterator[Future]:
    times_s, unknown = np.array(design.times_s), np.full(3, np.nan)
    for observation in observations(drive, design.cameras):
        stamp_ns = observation.stamp_ns
        poses, known = drive.track.future(stamp_ns, times_s)
        if not known.any():
            continue
        later = [_labelled(drive, stamp_ns + round(time_s * SECOND_NS)) for time_s in times_s]
        others = [
            relative(pose, np.array([then.get(name, unknown) for then in later]))
            for name, pose in _labelled(drive, stamp_ns).items()
        ]
        yield Future(
            stamp_ns,
            observation.ego.forward_mps,
            motion(observation, design.history_s),
            np.where(known[:, None], poses, np.nan),
            np.reshape(others, (-1, len(times_s), 3)),
        )


def normalisation(futures: Sequence[Future]) -> Normalisation:
    """Without labelled agents, others are taken to move like the ego."""
    ego = np.array([future.ego for future in futures])
    others = np.concatenate([future.others for future in futures])
    return Normalisation(
        motion=Scaling.of(np.array([future.motion for future in futures])),
        ego=Scaling.of(ego),
        others=Scaling.of(others if len(others) else ego),
    )
