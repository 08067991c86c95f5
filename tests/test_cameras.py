import dataclasses

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from geocog.scene.errors import CalibrationError, ImageError
from geocog.scene.images import CameraImage
from geocog.scene.observation import CameraFrame
from geocog.scene.poses import apply
from geocog.scene.rig import Calibration, Lens
from geocog.scene.views import VirtualCamera, Warp

VIEW = VirtualCamera(name="front", width=512, height=256, focal_px=416)
LENS = Lens(0, "front", "optical", 1600, 900, (1250, 1260), (810, 440))
LEVEL = VIEW.base_from_view(np.array([1.5, 0.2, 1.4]))
RGB = np.broadcast_to(np.array([200, 100, 30], np.uint8), (6, 8, 3)).copy()


def compressed(rgb, suffix):
    return CameraImage(0, "front", cv2.imencode(suffix, rgb[..., ::-1])[1].ravel())


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(
    ("model", "distortion"),
    [("plumb_bob", ()), ("plumb_bob", (-0.2, 0.05, 0.002, 0, 0)), ("equidistant", (0.02, 0, 0, 0))],
)
def test_a_point_lands_in_the_same_place_through_any_tilted_lens(model, distortion, suffix):
    lens = dataclasses.replace(LENS, model=model, distortion=distortion)
    mount = LEVEL.copy()
    mount[:3, :3] = Rotation.from_rotvec([0.03, 0.06, -0.08]).as_matrix() @ mount[:3, :3]
    point = np.array([[11.5, 4.2, 0.4]])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    seen = apply(np.linalg.inv(mount), point)[None]
    coefficients = np.array(distortion or [0.0] * 4)
    pixel = project(seen, np.zeros(3), np.zeros(3), lens.matrix, coefficients)[0].ravel()
    image = np.zeros((900, 1600, 3), np.uint8)
    cv2.circle(image, np.rint(pixel).astype(int), 12, (255, 255, 255), cv2.FILLED)

    warp, calibration = Warp(VIEW), Calibration(lens, mount)
    rows, columns = np.nonzero(
        warp(CameraFrame(compressed(image, suffix), calibration))[..., 0] > 127
    )
    # 4 m to the left of the camera and 1 m below it, at 10 m.
    expected = np.array([255.5 - 416 * 0.4, 127.5 + 416 * 0.1])
    np.testing.assert_allclose([columns.mean(), rows.mean()], expected, atol=0.6)
    place = VIEW.project(calibration, point)[0][0]
    np.testing.assert_allclose(place * (512, 256) - 0.5, expected)
    np.testing.assert_allclose(warp.source_box(np.tile(place, 2))[:2], pixel, atol=4)


def test_a_camera_without_optical_axes_is_refused():
    with pytest.raises(CalibrationError, match="optical axes"):
        Warp(VIEW)(CameraFrame(compressed(RGB, ".png"), Calibration(LENS, np.eye(4))))


def test_an_image_of_another_size_than_its_calibration_is_refused():
    with pytest.raises(CalibrationError, match="8x6 but its CameraInfo describes 1600x900"):
        Warp(VIEW)(CameraFrame(compressed(RGB, ".png"), Calibration(LENS, LEVEL)))


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("bgra8", np.dstack([RGB[..., ::-1], RGB[..., 0]])),
        ("bayer_rggb8", np.tile(np.array([[200, 100], [100, 30]], np.uint8), (3, 4))),
    ],
)
def test_raw_encodings_with_padded_rows_give_rgb(encoding, pixels):
    rows = np.pad(pixels.reshape(6, -1), ((0, 0), (0, 5)))
    image = CameraImage(0, "front", rows.ravel(), encoding, 8, 6, rows.shape[1])
    np.testing.assert_array_equal(image.decode()[0], RGB)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_cut_image_is_an_error_and_not_a_grey_picture(suffix, kept):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    data = compressed(noise, suffix).data
    with pytest.raises(ImageError, match="front image is corrupt"):
        CameraImage(0, "front", data[: int(kept * len(data))]).decode()


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (("rgb8", 8, 7, 24), "are not 8x7"),
        (("rgb8", 10**5, 10**5, 3 * 10**5), "64,000,000 pixels"),
        (("h264", 8, 6, 24), "not supported"),
        (("32FC1", 6, 6, 24), "32FC1"),
    ],
)
def test_a_bad_raw_image_names_its_fault(layout, cause):
    with pytest.raises(ImageError, match=cause):
        CameraImage(0, "front", RGB.ravel(), *layout).decode()


def test_a_virtual_camera_with_a_lens_gives_that_lenss_own_image():
    view = VIEW.model_copy(
        update={"centre_px": (250, 140), "distortion": (-0.35, 0.17, 0, 0, -0.05)}
    )
    lens = Lens(0, "front", "optical", 512, 256, (416, 416), view.centre_px, view.distortion)
    noise = np.random.default_rng(0).integers(0, 255, (32, 64, 3), np.uint8)
    image, calibration = cv2.resize(noise, (512, 256)), Calibration(lens, LEVEL)
    warped = Warp(view)(CameraFrame(CameraImage.from_rgb(0, "front", image), calibration))
    assert np.abs(warped.astype(int) - image)[1:-1, 1:-1].mean() < 0.5
    point = apply(LEVEL, 10 * view.rays()[20, 30])
    np.testing.assert_allclose(
        view.project(calibration, point)[0] * (512, 256), (30.5, 20.5), atol=0.2
    )
