"""Starts and stops node processes, and keeps their traffic on this machine when asked."""

import contextlib
import ctypes
import importlib.util
import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

from geocog import SHARE
from geocog.ros.graph import NodeSpec
from geocog.scene.errors import ConfigError, RosError

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)
_GRACE_S = 15


def end_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def require_ros() -> None:
    for package in ("rclpy", "geocog_ros", "tf2_msgs"):
        if not importlib.util.find_spec(package):
            raise RosError(
                f"{package} is not installed; use ./run, or source a workspace with geocog_ros"
            )


@contextlib.contextmanager
def private_network() -> Iterator[None]:
    """Within it, ROS in this process and its children uses shared memory, in another domain."""
    live = os.environ.get("ROS_DOMAIN_ID", "0")
    profile = str(SHARE / "config" / "local_only.xml")
    settings = {
        "ROS_DOMAIN_ID": secrets.choice([str(n) for n in range(1, 101) if str(n) != live]),
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTRTPS_DEFAULT_PROFILES_FILE": profile,
        "FASTDDS_DEFAULT_PROFILES_FILE": profile,
        # Any other range makes the middleware add UDP to the profile's transports.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    }
    with mock.patch.dict(os.environ, settings):
        for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
            os.environ.pop(name, None)
        yield


def _command(node: NodeSpec) -> list[str]:
    command = [sys.executable, "-m", node.name, "--ros-args"]
    for file in node.parameter_files:
        if not Path(file).is_file():
            raise ConfigError(f"there is no parameter file {file}")
        command += ["--params-file", file]
    for name, value in node.parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    for source, target in {"__ns": "/" + node.namespace.strip("/"), **node.remappings}.items():
        command += ["-r", f"{source}:={target}"]
    return command


@contextlib.contextmanager
def running(nodes: Sequence[NodeSpec]) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """The nodes end with the block, or with this process if it is killed."""
    require_ros()
    processes: list[subprocess.Popen[bytes]] = []
    try:
        for node in nodes:
            process = subprocess.Popen(
                _command(node),
                start_new_session=True,
                preexec_fn=end_with_parent,
            )
            processes.append(process)
        yield processes
    finally:
        for process in processes:
            if process.poll() is None:
                # The whole group, which may hold a compiler.
                os.killpg(process.pid, signal.SIGINT)
        for process in processes:
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
