import ast
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "out", "build", "install", "log", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "src" / "geocog", symlinks=True, ignore=ignored)


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_run_one_way():
    for path in (ROOT / "geocog").glob("*/**/*.py"):
        part = path.relative_to(ROOT / "geocog").parts[0]
        for name in imports(path):
            assert part == "ros" or not name.startswith("rclpy"), path
            assert part == "cli" or not name.startswith(("geocog_training", "geocog.cli")), path
            if part == "scene" and name.startswith("geocog"):
                assert name.startswith("geocog.scene"), path


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("geocog.cli", "numpy"), ("geocog.replay.run", "torch"), ("geocog.safety.guard", "rclpy")],
)
def test_heavy_libraries_load_only_when_needed(module, unwanted):
    code = f"import sys, {module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_a_vehicle_needs_no_library_for_data_and_its_guard_no_torch():
    pytest.importorskip("rclpy")
    absent = (
        "scipy",
        "shapely",
        "numba",
        "av",
        "mcap",
        "highway_env",
        "pyproj",
        "psutil",
        "lanelet2",
    )
    light = "guard_node.__main__, route_node.__main__, view_node.__main__"
    code = f"""import sys
sys.modules.update(dict.fromkeys({absent}))
import {light}
assert "torch" not in sys.modules
import wcog_node.__main__, geocog.cli.up, geocog.cli.build, geocog.cli.doctor, geocog.ros.probe"""
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_a_wheel_holds_the_messages_settings_and_recipes(checkout, tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "-w", tmp_path, checkout], check=True)
    assert set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()) >= {
        "geocog/share/msg/Plan.msg",
        "geocog/share/config/geocot.yaml",
        "geocog/share/ros/msgs/wheels/tf2_msgs/CMakeLists.txt",
        "geocog/bundles/geocot-nano/weights.safetensors",
        "geocog_training/labels/page/review.html",
        "geocog/report/replay.html.j2",
        "geocog_training/recipes/geocot-small.yaml",
        *(f"{name}_node/__main__.py" for name in ("geocot", "wcog", "perception")),
    }


def test_colcon_builds_a_node_that_starts(checkout, tmp_path):
    pytest.importorskip("rclpy")
    from geocog.ros.processes import private_network

    prefixes = os.environ.get("AMENT_PREFIX_PATH", "")
    options = ["--cmake-args", f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF"]
    subprocess.run(
        [sys.executable, "-m", "colcon", "build", *options],
        cwd=tmp_path,
        env=os.environ | {"CMAKE_PREFIX_PATH": prefixes},
        check=True,
    )
    installed = tmp_path / "install" / "geocog_ros"
    assert (installed / "share/geocog_ros/launch/wcog.launch.py").is_file()
    assert len(list(installed.glob("lib/geocog_ros/*_node"))) == 9
    script = """. install/setup.sh
        python -c 'import geocog, geocog_ros; print(geocog.__file__, geocog_ros.__file__)'
        install/geocog_ros/lib/geocog_ros/geocot_node"""
    with private_network():
        node = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert node.stdout.count(str(installed)) == 2
    assert (node.returncode, "no bundle is given" in node.stderr) == (2, True)
