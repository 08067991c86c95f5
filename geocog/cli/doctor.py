import argparse
import importlib.metadata
import os
import platform
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from geocog import SHARE, __version__
from geocog.cache import cache_root
from geocog.cli.options import launch_arguments
from geocog.ros import graph
from geocog.ros.isolation import CYCLONE, FAST_DDS
from geocog.ros.processes import require_ros
from geocog.runtime.backends import registry
from geocog.runtime.bundle import Bundle
from geocog.safety import fitness
from geocog.safety.checks import Limits, Rules
from geocog.scene.errors import GeocogError

if TYPE_CHECKING:
    from geocog.ros.probe import Finding

_MARKS = {True: "ok", False: "FAIL", None: "note"}
_LIBRARIES = ("numpy", "torch", "transformers", "onnxruntime", "onnxscript")
_SHARED_MEMORY_BYTES, _SOCKET_BYTES = 2**30, 2**26


def _software() -> Iterator["Finding"]:
    yield True, f"geocog {__version__}, Python {platform.python_version()}, {platform.machine()}"
    for name in _LIBRARIES:
        try:
            yield True, f"{name} {importlib.metadata.version(name)}"
        except importlib.metadata.PackageNotFoundError:
            yield False, f"{name} is missing; install requirements/model.txt"
            return
    gpu, usable = registry.gpu_name(), [n for n in registry.NAMES if not registry.obstacle(n)]
    yield bool(gpu) or None, f"{gpu or 'no CUDA GPU'}; back ends: {', '.join(usable)}"
    folder = next(path for path in (cache_root(), *cache_root().parents) if path.exists())
    free = f"cache {cache_root()}, {shutil.disk_usage(folder).free / 1e9:.0f} GB free"
    yield (
        (True, free)
        if os.access(folder, os.W_OK)
        else (False, f"{free}; set a writable GEOCOG_CACHE")
    )


def _transport() -> Iterator["Finding"]:
    require_ros()
    from geocog.ros.probe import middleware

    rmw, domain = middleware(), os.environ.get("ROS_DOMAIN_ID", "0")
    yield True, f"ROS 2 {os.environ.get('ROS_DISTRO', 'from wheels')}, {rmw}, domain {domain}"
    shipped = {
        FAST_DDS: ("FASTRTPS_DEFAULT_PROFILES_FILE", str(SHARE / "config" / "fastdds.xml")),
        CYCLONE: ("CYCLONEDDS_URI", f"file://{SHARE / 'config' / 'cyclonedds.xml'}"),
    }
    if rmw in shipped and shipped[rmw][0] not in os.environ:
        yield None, f"default transport settings lose raw images; export {'='.join(shipped[rmw])}"
    if rmw == FAST_DDS and (free := shutil.disk_usage("/dev/shm").free) < _SHARED_MEMORY_BYTES:
        yield None, f"/dev/shm has {free >> 20} MiB free; fastdds.xml takes 128 MiB a process"
    limit = Path("/proc/sys/net/core/rmem_max")
    if rmw == CYCLONE and limit.exists() and int(limit.read_bytes()) < _SOCKET_BYTES:
        yield None, f"raw images need larger buffers: sysctl -w net.core.rmem_max={_SOCKET_BYTES}"


def _bundle(name: str, use: fitness.Use, rules: Rules) -> Iterator["Finding"]:
    from geocog.planners.selection import built, faster_than

    manifest, codes = fitness.manifest_of(name), fitness.admit(name, use)
    yield not codes or None, f"{name} is {', '.join(codes) or 'trained and validated'}"
    if not manifest:
        return
    if not (passed := [verdict for verdict in built(Bundle.open(name).id) if verdict.passed]):
        yield None, f"nothing is compiled; geocog build --bundle {name} spares the first start that"
        return
    backend, plan_ms = passed[0].backend, passed[0].plan_ms
    slow = fitness.too_slow(plan_ms, backend, rules, faster_than(manifest.id, backend))
    yield (False if use == "control" else None, slow) if slow else (True, str(passed[0]))


def _launch(launch: str, given: Mapping[str, str], listen_s: float) -> Iterator["Finding"]:
    require_ros()
    from geocog.planners.constant_velocity import ConstantVelocity
    from geocog.ros.autoware import OBJECTS, TRAJECTORY
    from geocog.ros.interfaces import ros_class
    from geocog.ros.probe import probe

    spec = graph.nodes(launch, given)[0]
    manifest, rules = fitness.manifest_of(given.get("bundle", "")), _rules(given)
    for kind in (TRAJECTORY, OBJECTS) if launch == "autoware" else ():
        yield bool(ros_class(kind)), kind
    cameras = manifest.model.cameras if manifest else ConstantVelocity.cameras
    yield from probe(spec, cameras, rules, listen_s)


def _rules(given: Mapping[str, str]) -> Rules:
    return Limits.read(Path(given["vehicle"]) if given.get("vehicle") else None).rules


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 1 if any check fails."""
    given, checks = launch_arguments(arguments), [_software(), _transport()]
    if bundle := given.get("bundle"):
        control = given.get("control", "").lower() == "true"
        use: fitness.Use = "control" if control else "shadow" if arguments.launch else "offline"
        checks.append(_bundle(bundle, use, _rules(given)))
    if arguments.launch:
        checks.append(_launch(arguments.launch, given, arguments.listen))
    failed = False
    for check in checks:
        findings: list[Finding] = []
        try:
            findings.extend(check)
        except (GeocogError, ImportError) as error:
            findings.append((False, str(error)))
        for good, text in findings:
            print(f"{_MARKS[good]:4}  {text}")
            failed |= good is False
    return int(failed)
