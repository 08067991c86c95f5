"""Files laid out as Foxglove's nuscenes2mcap writes them."""

import json

import cv2
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap.writer import Writer
from mcap_protobuf.schema import register_schema

from bags import LENS, MOUNT, picture, stamp, state
from geocog.logs.bag import Bag, BagDrive
from geocog.scene.observation import Observation
from geocog.scene.poses import planar_transform, quaternion_of, relative
from geocog.scene.views import VirtualCamera

TIME = ".google.protobuf.Timestamp timestamp"
SCHEMAS = {
    "Vector3": "double x, double y, double z",
    "Quaternion": "double x, double y, double z, double w",
    "Pose": "Vector3 position, Quaternion orientation",
    "PoseInFrame": f"{TIME}, string frame_id, Pose pose",
    "CompressedImage": f"{TIME}, bytes data, string format, string frame_id",
    "CameraCalibration": f"{TIME}, fixed32 width, fixed32 height, string distortion_model, "
    "double[] D, double[] K, double[] R, double[] P, string frame_id",
    "FrameTransform": f"{TIME}, string parent_frame_id, string child_frame_id, "
    "Vector3 translation, Quaternion rotation",
    "KeyValuePair": "string key, string value",
    "CubePrimitive": "Pose pose, Vector3 size",
    "SceneEntity": f"{TIME}, string frame_id, string id, KeyValuePair[] metadata, "
    "CubePrimitive[] cubes",
    "SceneUpdate": "SceneEntity[] entities",
}
BOX = np.array([12.0, 3.0, 0.4])


def protobuf_types():
    field, pool = descriptor_pb2.FieldDescriptorProto, descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file = descriptor_pb2.FileDescriptorProto(name="f.proto", package="foxglove", syntax="proto3")
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    for name, fields in SCHEMAS.items():
        message = file.message_type.add(name=name)
        for number, (kind, key) in enumerate(map(str.split, fields.split(",")), 1):
            label = field.LABEL_REPEATED if "[]" in kind else field.LABEL_OPTIONAL
            kind = kind.removesuffix("[]")
            typed = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
            message.field.add(name=key, number=number, label=label, **typed)
    found = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(found[name]) for name in SCHEMAS}


def xyzw(numbers):
    return dict(zip("xyzw", map(float, numbers), strict=False))


def placed(matrix, names=("translation", "rotation")):
    return dict(zip(names, (xyzw(matrix[:3, 3]), xyzw(quaternion_of(matrix))), strict=True))


def write_scene(path, case, with_can):
    types, channels = protobuf_types(), {}
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        odom = writer.register_channel(
            "/odom", "json", writer.register_schema("Pose", "jsonschema", b"{}")
        )

        def log(topic, kind, **fields):
            if topic not in channels:
                schema = register_schema(writer, types[kind])
                channels[topic] = writer.register_channel(topic, "protobuf", schema)
            writer.add_message(
                channels[topic], now_ns, types[kind](**fields).SerializeToString(), now_ns
            )

        for index in range(12):
            ego, now_ns = state(index), stamp(index)
            now = {"timestamp": {"seconds": now_ns // 10**9, "nanos": now_ns % 10**9}}
            world = planar_transform(ego.pose)
            if with_can:
                can = placed(world, ("pos", "orientation")) | {"vel": xyzw([ego.forward_mps, 0, 0])}
                can["rotation_rate"] = xyzw([0, 0, ego.yaw_rate_rps])
                writer.add_message(odom, now_ns, json.dumps(can).encode(), now_ns)
            frames = {"parent_frame_id": "map", "child_frame_id": "base_link"}
            log("/tf", "FrameTransform", **now, **frames, **placed(world))
            log("/pose", "PoseInFrame", **now, frame_id="base_link")
            for camera in map(case, ("cam_front", "cam_front_left", "cam_back")):
                frames = {"parent_frame_id": "base_link", "child_frame_id": camera}
                log("/tf", "FrameTransform", **now, **frames, **placed(MOUNT.parent_from_child))
                image = {"format": "jpeg", "data": cv2.imencode(".jpg", picture(0))[1].tobytes()}
                log(
                    f"/{camera}/image_rect_compressed",
                    "CompressedImage",
                    **now,
                    frame_id=camera,
                    **image,
                )
                lens = {
                    "K": LENS.matrix.ravel(),
                    "P": np.pad(LENS.matrix, ((0, 0), (0, 1))).ravel(),
                }
                log(
                    f"/{camera}/camera_info",
                    "CameraCalibration",
                    **now,
                    frame_id=camera,
                    width=64,
                    height=48,
                    **lens,
                )
            if index % 5 == 0:
                pose = placed(planar_transform(BOX), ("position", "orientation"))
                entity = now | {"frame_id": "map", "id": "6dd2"}
                entity["metadata"] = [{"key": "category", "value": "vehicle.car"}]
                entity["cubes"] = [{"pose": pose, "size": xyzw([4.5, 1.8, 1.6])}]
                log("/markers/annotations", "SceneUpdate", entities=[entity])
                log("/markers/car", "SceneUpdate", entities=[now | {"frame_id": "base_link"}])
        writer.finish()
    return path


@pytest.mark.parametrize(("case", "with_can"), [(str.lower, True), (str.upper, False)])
def test_a_nuscenes_file_is_a_drive_with_labels(tmp_path, case, with_can):
    drive = BagDrive(Bag(write_scene(tmp_path / "scene-0061.mcap", case, with_can)), {})
    assert drive.frames == {"front": 12, "front_left": 12, "back": 12}
    assert drive.topics.odometry == ("/odom" if with_can else "/tf")
    view = VirtualCamera(name="front", width=64, height=48, focal_px=50)
    seen = [found for found in drive.observations([view]) if isinstance(found, Observation)]
    assert [found.stamp_ns for found in seen] == [stamp(i) for i in range(not with_can, 12)]
    np.testing.assert_allclose(seen[-1].ego.row, state(11).row, atol=1e-6)
    front = seen[-1].cameras["front"]
    assert (front.calibration.lens.focal_px, front.image.decode()[1]) == (LENS.focal_px, (64, 48))
    np.testing.assert_allclose(
        front.calibration.base_from_camera, MOUNT.parent_from_child, atol=1e-9
    )
    agents, (x, y, heading) = drive.agents(stamp(5)), relative(state(5).pose, BOX)
    assert (agents.ids, agents.categories, drive.agents(stamp(7))) == (
        ("6dd2",),
        ("vehicle.car",),
        None,
    )
    np.testing.assert_allclose(agents.boxes, [[x, y, 0, 4.5, 1.8, 1.6, heading]], atol=1e-6)
