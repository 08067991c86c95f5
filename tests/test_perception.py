import dataclasses

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from geocog.models.designs import surround
from geocog.models.wcog.bev import Grid, lift
from geocog.models.wcog.config import PerceptionConfig
from geocog.planners import load_perceiver
from geocog.planners.perception import projection
from geocog.planners.tracking import Tracker
from geocog.scene.ego import EgoState, EgoTrack
from geocog.scene.errors import ImageError
from geocog.scene.images import CameraImage
from geocog.scene.observation import CameraFrame, Observation
from geocog.scene.poses import SECOND_NS, apply, coast, compose, relative, rotate
from geocog.scene.rig import Calibration, Lens
from geocog.scene.views import Warp
from support import WCOG_NANO, frames

GROUND = PerceptionConfig(cells=32, range_m=16, heights_m=(0.0,))
RIG = surround(384, 192)


def cell_of(x, y):
    return int(y + 16), int(x + 16)


@pytest.mark.parametrize("index", range(6), ids=[camera.name for camera in RIG])
def test_a_point_seen_by_a_camera_lands_in_its_bev_cell(index):
    """Through a tilted, distorted lens, in an image 50 ms older than the frame, at 20 m/s."""
    camera, generator = RIG[index], np.random.default_rng(index)
    mount = camera.base_from_view(generator.uniform((0, -0.5, 1.4), (2, 0.5, 1.8)))
    mount[:3, :3] = Rotation.from_rotvec(generator.normal(0, 0.03, 3)).as_matrix() @ mount[:3, :3]
    lens = Lens(0, camera.name, "optical", 800, 450, (420, 420), (390, 230), (-0.1, 0, 0, 0, 0))
    x, y = np.floor(rotate(np.array([9.0, 1.0]), np.radians(camera.yaw_deg))) + 0.5
    then = apply(np.linalg.inv(mount), np.array([[x + 20 * 0.05, y, 0]]))
    pixel = cv2.projectPoints(
        then, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion)
    )
    image = np.zeros((450, 800, 3), np.uint8)
    cv2.circle(image, np.rint(pixel[0].ravel()).astype(int), 3, (255, 255, 255), cv2.FILLED)
    frame = CameraFrame(
        CameraImage.from_rgb(SECOND_NS - 50_000_000, camera.name, image), Calibration(lens, mount)
    )
    observation = Observation(
        SECOND_NS, {}, EgoTrack([EgoState(SECOND_NS, 7, 7, 1, 0, 20, 0, 0)]), "unknown"
    )

    views, projections = torch.zeros(1, 6, 192, 384, 3), torch.zeros(1, 6, 3, 4)
    views[0, index] = torch.from_numpy(Warp(camera)(frame))
    for other, each in enumerate(RIG):
        projections[0, other] = torch.from_numpy(projection(each, frame, observation))
    offsets, weights = torch.zeros(1, 1, 32 * 32, 1, 2), torch.ones(1, 1, 32 * 32, 1)
    bev = lift(views, Grid(GROUND).sight(projections), offsets, weights)[0, :, 0].view(32, 32)
    assert (bev > 20).nonzero().tolist() == [list(cell_of(x, y))]


def test_no_offset_reaches_into_another_camera():
    views, projections = torch.ones(1, 6, 4, 8, 1), torch.zeros(1, 6, 3, 4)
    views[0, 2] = 0
    projections[0, 2] = torch.from_numpy(RIG[2].projection(np.array([0, 0, 1.5])))
    offsets = 5 * torch.randn(1, 1, 32 * 32, 1, 2)
    bev = lift(views, Grid(GROUND).sight(projections), offsets, torch.ones(1, 1, 32 * 32, 1))
    assert bev.abs().max() < 1e-5


def test_the_previous_map_moves_against_the_vehicle():
    previous, pose = torch.zeros(1, 32, 32, 1), np.array([3, -2, np.pi / 2])
    previous[0, cell_of(8.5, 4.5)[0], cell_of(8.5, 4.5)[1]] = 1
    aligned = Grid(GROUND).align(previous, torch.tensor(pose).float()[None])[0, ..., 0]
    x, y, _ = relative(pose, np.array([8.5, 4.5, 0]))
    assert (aligned > 0.01).nonzero().tolist() == [list(cell_of(x, y))]


class Scene:
    """Objects in the world, and a perfect network: a carried query finds only what lies within a
    metre of where it is sent, and the new queries report everything, in a random order.
    """

    config = PerceptionConfig(queries=6, tracks=5, categories=("car",))
    starts = np.array([[30.0, 3], [45, -4], [10, 9]])
    velocities = np.array([[0.0, 0], [-8, 1], [12, 2]])

    def __init__(self):
        self.tracker, self.generator, self.steps = (
            Tracker(self.config),
            np.random.default_rng(0),
            [],
        )

    def look(self, time_s, visible=(0, 1, 2), offset_m=0):
        """The identity of each visible object, from a vehicle that turns at 15 m/s."""
        pose = coast(np.array([15, 0]), 0.4, [time_s])[0]
        world = compose(np.array([4e5 + offset_m, 5e6, 2.0]), pose)
        ego = EgoState(round(time_s * SECOND_NS), *world, 0, 15, 0, 0.4)
        places = np.pad(self.starts + self.velocities * time_s, ((0, 0), (0, 1)))
        truth = np.hstack(
            [relative(pose, places), np.ones((3, 5)), rotate(self.velocities, -pose[2])]
        )
        recall = self.tracker.recall(ego)
        scores, codes = np.zeros((11, 1)), np.zeros((11, 10))
        for row, thing in zip(self.generator.permutation(6), visible, strict=False):
            scores[row], codes[row] = 0.9, truth[thing]
        for row, place in enumerate(recall.places_m, 6):
            for thing in visible:
                if np.linalg.norm(truth[thing, :2] - place) < 1:
                    scores[row], codes[row] = 0.8, truth[thing]
        update = self.tracker.update(ego, scores, codes)
        self.steps += [time_s] * (update.carried is not None)
        agents = update.agents
        assert len(agents.ids) == len(visible)
        gaps = np.linalg.norm(truth[list(visible), None, :2] - agents.boxes[:, :2], axis=2)
        return [agents.ids[row.argmin()] for row in gaps]


@pytest.mark.parametrize("rate_hz", [1, 2, 10, 12, 30])
def test_identities_survive_ego_motion_and_memory_keeps_its_own_rate(rate_hz):
    scene = Scene()
    jitter = np.random.default_rng(0).uniform(0, 0.1 / rate_hz, 4 * rate_hz)
    seen = [scene.look(time_s) for time_s in np.arange(4 * rate_hz) / rate_hz + jitter]
    assert len(set(seen[0])) == 3
    assert seen == seen[:1] * len(seen)
    np.testing.assert_allclose(np.diff(scene.steps), max(0.5, 1 / rate_hz), rtol=0.11)


def test_an_object_that_appears_between_steps_keeps_its_identity():
    scene = Scene()
    scene.look(0, [0])
    assert len({scene.look(tenth / 10, [0, 1])[1] for tenth in range(1, 12)}) == 1


def test_an_object_that_its_query_loses_keeps_its_identity_under_another():
    scene = Scene()
    before = scene.look(0)
    scene.starts = scene.starts + np.array([1.5, 1])
    assert [scene.look(tenth / 10) for tenth in range(1, 25)] == [before] * 24


def test_a_long_vehicle_is_one_object_and_its_neighbour_another():
    scores, codes = np.zeros((11, 1)), np.zeros((11, 10))
    scores[:3, 0], codes[:3, :2] = (0.9, 0.8, 0.7), [(20, 0), (20, 3), (23, 0)]
    codes[:, 3:7] = *np.log([10, 2.5, 3]), 1
    found = Tracker(Scene.config).update(EgoState(0, 0, 0, 0, 0, 0, 0, 0), scores, codes).agents
    assert found.boxes[:, :2].tolist() == [[20, 0], [23, 0]]


@pytest.mark.parametrize(("hidden_steps", "same"), [(3, True), (4, False)])
def test_a_hidden_object_is_remembered_for_a_while(hidden_steps, same):
    scene = Scene()
    before = scene.look(0)
    for step in range(hidden_steps):
        scene.look(0.5 + step / 2, [0])
    assert (scene.look(0.5 + hidden_steps / 2) == before) == same


@pytest.mark.parametrize(
    "next_look", [(9.0, 0), (0.2, 0), (1.5, 500)], ids=["gap", "rewind", "jump"]
)
def test_another_scene_starts_afresh(next_look):
    scene = Scene()
    before = scene.look(1)
    assert not set(before) & set(scene.look(next_look[0], offset_m=next_look[1]))


def test_frames_between_steps_leave_no_trace(wcog):
    fast, slow, single = (load_perceiver(wcog, "eager") for _ in range(3))
    drive = frames(11, WCOG_NANO.cameras, period_s=0.1)
    *_, a = map(fast.perceive, drive)
    *_, b = map(slow.perceive, drive[::5])
    assert torch.equal(a.tokens, b.tokens)
    assert not torch.equal(a.tokens, single.perceive(drive[-1]).tokens)
    assert torch.equal(fast.perceive(drive[0]).tokens, single.perceive(drive[0]).tokens)


def test_a_missing_or_corrupt_camera_is_masked_and_not_faked(wcog):
    first, frame = frames(2, WCOG_NANO.cameras, period_s=9)
    *others, (name, back) = frame.cameras.items()

    def perceive(image, before=()):
        perceiver = load_perceiver(wcog, "eager")
        changed = {name: CameraFrame(image, back.calibration)} if image else {}
        for observation in (*before, dataclasses.replace(frame, cameras=dict(others) | changed)):
            percept = perceiver.perceive(observation)
        return percept, perceiver.faults

    missing, _ = perceive(None)
    assert name not in missing.cameras
    assert len(missing.visual) == 5
    assert torch.equal(missing.tokens, perceive(None, before=[first])[0].tokens)
    corrupt, faults = perceive(dataclasses.replace(back.image, data=back.image.data[:9]))
    assert torch.equal(missing.tokens, corrupt.tokens)
    assert "back image is corrupt" in faults[0]
    black, _ = perceive(dataclasses.replace(back.image, data=0 * back.image.data))
    assert not torch.equal(missing.tokens, black.tokens)
    with pytest.raises(ImageError, match="requires the front camera"):
        load_perceiver(wcog, "eager").perceive(dataclasses.replace(frame, cameras={name: back}))
