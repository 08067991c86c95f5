"""What the ego and the labelled agents did next, and the normalisation that follows from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from geocog.logs.drive import Drive
from geocog.models.designs import WCogDesign
from geocog.models.wcog.codes import motion
from geocog.models.wcog.config import Normalisation, Scaling
from geocog.scene.poses import Floats, relative
from geocog_training.samples import observations


@dataclass(frozen=True)
class Future:
    """`ego` is `[steps, 3]` and `others` `[n, steps, 3]`: in their own frames, NaN if unknown."""

    stamp_ns: int
    speed_mps: float
    motion: Floats
    ego: Floats
    others: Floats


def read_futures(design: WCogDesign, drive: Drive) -> Iterator[Future]:
    times_s = np.array(design.times_s)
    for observation in observations(drive, design.cameras):
        stamp_ns = observation.stamp_ns
        poses, known = drive.track.future(stamp_ns, times_s)
        if not known.any():
            continue
        now = drive.labels_in_world(stamp_ns)
        others = list(
            map(relative, now.values(), drive.label_futures(stamp_ns, list(now), times_s))
        )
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
