import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates
from torch.testing import assert_close

from geocog.models.geocot.sampling import sample_boxes
from support import NANO, random_geocot


@pytest.fixture(scope="module")
def model():
    return random_geocot()


def noise(height, width):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(0, 256, (2, height, width, 3), dtype=torch.uint8, generator=generator)


@torch.no_grad()
def test_the_geometry_model_is_upstreams(model):
    images = noise(NANO.camera.height, NANO.camera.width)
    expected = model.geometry.model(model.geometry.normalise(images)).last_hidden_state[:, 1:]
    assert_close(model.geometry(images).flatten(1, 2), expected)


def test_boxes_are_sampled_row_by_row_with_their_edges():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(5, 7))
    boxes = np.array([[0, 0, 1, 1], [0.2, 0.3, 0.7, 0.45], [0, 0, 0, 0]])
    expected = [
        map_coordinates(features, [[y * 4], [x * 6]], order=1)[0]
        for x1, y1, x2, y2 in boxes
        for y in np.linspace(y1, y2, 4)
        for x in np.linspace(x1, x2, 4)
    ]
    maps = torch.tensor(features)[None, ..., None]
    sampled = sample_boxes(maps, torch.tensor(boxes).float()[None], 4)
    np.testing.assert_allclose(sampled.ravel(), expected, atol=1e-5)
