import contextlib
import gc
import json
import pickle
import shutil
import sqlite3
import tempfile
from collections import Counter

import numpy as np
import pytest
import yaml
from mcap.writer import CompressionType, IndexType

from bags import MOUNT, circle, picture, stamp, state, write_mcap, write_ros1, write_rosbag2
from geocog.logs.bag import Bag, BagDrive
from geocog.scene.errors import DriveError

COUNT = 60
ROWS = circle(COUNT)
WRITERS = {
    "mcap": lambda at: write_mcap(at / "a.mcap", ROWS),
    "mcap-zstd": lambda at: write_mcap(at / "a.mcap", ROWS, compression=CompressionType.ZSTD),
    "mcap-lz4": lambda at: write_mcap(at / "a.mcap", ROWS, compression=CompressionType.LZ4),
    "mcap-one-chunk": lambda at: write_mcap(at / "a.mcap", ROWS, chunk_size=1 << 24),
    "mcap-no-chunks": lambda at: write_mcap(at / "a.mcap", ROWS, use_chunking=False),
    "mcap-no-index": lambda at: write_mcap(at / "a.mcap", ROWS, index_types=IndexType.NONE),
    "mcap-chunk-index": lambda at: write_mcap(at / "a.mcap", ROWS, index_types=IndexType.CHUNK),
    "mcap-no-counts": lambda at: write_mcap(at / "a.mcap", ROWS, use_statistics=False),
    "mcap-by-file": lambda at: write_rosbag2(at / "a", ROWS, "MCAP", "FILE"),
    "sqlite": lambda at: write_rosbag2(at / "a", ROWS),
    "sqlite-by-message": lambda at: write_rosbag2(at / "a", ROWS, compression="MESSAGE"),
    "sqlite-by-file": lambda at: write_rosbag2(at / "a", ROWS, compression="FILE"),
    "ros1": lambda at: write_ros1(at / "a.bag", ROWS),
    "ros1-bz2": lambda at: write_ros1(at / "a.bag", ROWS, "BZ2"),
    "ros1-lz4": lambda at: write_ros1(at / "a.bag", ROWS, "LZ4"),
}


def data_file(path):
    return next(path.glob("a*")) if path.is_dir() else path


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def whole_frames(path):
    """How many there are, having checked that they are the first, and as they were written."""
    assert Bag.recognises(path)
    drive = BagDrive(Bag(path), {})
    images = list(drive.images(["front"]))
    assert len(images) == drive.frames["front"]
    for index, image in enumerate(images):
        assert (image.stamp_ns, drive.track.stamps_ns[index]) == (stamp(index),) * 2
        np.testing.assert_array_equal(image.decode()[0], picture(index))
    np.testing.assert_allclose(drive.track[5].row, state(5).row)
    np.testing.assert_allclose(
        drive.calibrations[0].parent_from_child, MOUNT.parent_from_child, atol=1e-9
    )
    return len(images)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_container_gives_the_same_drive(tmp_path, kind):
    path = WRITERS[kind](tmp_path)
    assert whole_frames(path) == whole_frames(data_file(path)) == COUNT
    bag = Bag(path)
    assert (bag.counts, bag.notes) == (Counter(topic for topic, *_ in ROWS), [])
    spanned = BagDrive(bag, {}).images(["front"], (stamp(31), stamp(35)))
    assert [image.stamp_ns for image in spanned] == [stamp(i) for i in range(31, 35)]


@pytest.mark.parametrize("tail", [b"", bytes(9000)], ids=["cut", "zeros"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_power_loss_leaves_what_is_whole(tmp_path, kind, tail):
    path = WRITERS[kind](tmp_path)
    file = data_file(path)
    data = file.read_bytes()
    file.write_bytes(data[: len(data) * 6 // 10 // 4096 * 4096] + tail)
    (tmp_path / "a" / "metadata.yaml").unlink(missing_ok=True)
    before = contents(tmp_path)
    # A zstd block of a whole file holds a quarter of this drive.
    assert COUNT * (0.3 if "by-file" in kind else 0.5) <= whole_frames(path) <= COUNT * 0.62
    assert "was cut short" in BagDrive(Bag(path), {}).notes[0]
    assert contents(tmp_path) == before


def test_a_ros1_bag_that_was_never_closed_is_read_into_its_open_chunk(tmp_path):
    data = bytearray(write_ros1(tmp_path / "whole.bag", ROWS).read_bytes())
    index = data.index(b"index_pos=") + 10
    data[index : index + 8] = bytes(8)
    size = data.rindex(b"size=") + 5
    length = int.from_bytes(data[size : size + 4], "little")
    start = data.index(data[size : size + 4], size + 4) + 4
    data[size : size + 4] = data[start - 4 : start] = bytes(4)
    (path := tmp_path / "a.bag.active").write_bytes(data[: start + length - 1])
    assert whole_frames(path) == COUNT - 1


def test_messages_in_a_write_ahead_log_are_read_from_a_copy(tmp_path):
    live = write_rosbag2(tmp_path / "a", ROWS[:22])
    with contextlib.closing(sqlite3.connect(data_file(live))) as database:
        database.execute("PRAGMA journal_mode = WAL")
        ids = dict(database.execute("SELECT name, id FROM topics"))
        insert = "INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)"
        database.executemany(insert, [(ids[topic], *rest) for topic, _, *rest in ROWS[22:]])
        database.commit()
        lost = shutil.copytree(live, tmp_path / "lost")
    before = contents(lost)
    assert whole_frames(lost) == COUNT
    assert contents(lost) == before


def test_parts_are_joined_whatever_the_metadata_says(tmp_path):
    for part in range(12):
        write_mcap(tmp_path / f"run_{part}.mcap", ROWS[part * 11 : part * 11 + 11])
    (tmp_path / "run_12.mcap").touch()
    assert whole_frames(tmp_path) == COUNT
    assert "run_12.mcap" in Bag(tmp_path).notes[0]
    write_mcap(tmp_path / "other.mcap", ROWS)
    with pytest.raises(DriveError, match=r"holds 2 recordings.*name one file"):
        Bag(tmp_path)
    listed = {"relative_file_paths": ["run/run_0.mcap", "run_20.mcap"]}
    (tmp_path / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": listed}))
    assert whole_frames(tmp_path) == COUNT
    assert "run_20.mcap is listed in metadata.yaml but missing" in Bag(tmp_path).notes


def test_a_split_ros1_bag_is_one_drive(tmp_path):
    write_ros1(tmp_path / "car_2024-05-01-10-00-00_0.bag", ROWS[:50])
    write_ros1(tmp_path / "car_2024-05-01-10-00-03_1.bag", ROWS[50:])
    assert whole_frames(tmp_path) == COUNT


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.db3.zstd"])
@pytest.mark.parametrize("data", [b"", b"no bag" * 50])
def test_a_file_that_is_no_bag_is_named(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DriveError, match=f"cannot read a.*check that .*{name} is a bag"):
        Bag(tmp_path / name)


def test_damage_inside_a_closed_file_is_an_error(tmp_path):
    data = bytearray((path := WRITERS["mcap"](tmp_path)).read_bytes())
    data[data.index(picture(20).tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(DriveError, match=r"a\.mcap is damaged .*checksum.*mcap recover"):
        whole_frames(path)


def test_an_unpacked_copy_serves_other_processes_and_goes_with_its_bag(tmp_path, monkeypatch):
    path = WRITERS["sqlite-by-file"](tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    drive = BagDrive(Bag(path), {})
    for _ in range(2):
        assert len(list(pickle.loads(pickle.dumps(drive)).images(["front"]))) == COUNT
    assert list(scratch.iterdir())
    del drive
    gc.collect()
    assert not list(scratch.iterdir())


def test_bags_of_ros_tools_are_counted_and_hold_no_drive(data, geocog, tmp_path):
    found = sorted((data / "bags").rglob("metadata.yaml"))
    assert len(found) == 9
    for metadata in found:
        told = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        status, out, _ = geocog("inspect", metadata.parent, "--json")
        bag = Bag(metadata.parent)
        counts = {
            t["topic_metadata"]["name"]: t["message_count"]
            for t in told["topics_with_message_count"]
        }
        assert (status, json.loads(out)["messages"]) == (0, told["message_count"])
        assert Counter(t for t, *_ in bag.messages(bag.kinds)) == bag.counts == Counter(counts)
        options = "--bundle", "constant-velocity", "--out", tmp_path / "out"
        status, _, errors = geocog("replay", metadata.parent, *options)
        assert (status, errors.count("\n"), "no odometry" in errors) == (2, 1, True)
