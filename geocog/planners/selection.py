"""Chooses the fastest back end that agrees with eager torch on this machine, and remembers it."""

import functools
import hashlib
import importlib.metadata
import logging
import re
import shutil
import subprocess
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

import filelock
from pydantic import Field

import geocog
from geocog.cache import cache_root
from geocog.ros.processes import end_with_parent
from geocog.runtime import processor
from geocog.runtime.backends import registry
from geocog.runtime.backends.base import Backend
from geocog.runtime.bundle import Bundle
from geocog.scene.errors import BackendError
from geocog.scene.schema import Schema

_log = logging.getLogger(__name__)
# Like `auto`, among the back ends that keep the reference's precision.
EXACT = "fp32"
_VERDICT = "verdict.json"
_CHECKER = "geocog.planners.parity"


@functools.cache
def _checksum(path: Path, modified_ns: int) -> int:
    """A power cut can leave a file at its full size, with other contents."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: _checksum(folder / name, (folder / name).stat().st_mtime_ns) for name in names}


class Verdict(Schema):
    """The outcome of a parity check, stored beside the files that it vouches for."""

    backend: str
    distance: float
    limit: float
    plan_ms: float
    reference_ms: float
    file_sizes: dict[str, int]
    checksums: dict[str, int] = Field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.distance <= self.limit

    def __str__(self) -> str:
        return (
            f"{self.backend} {'passed' if self.passed else 'failed'} its parity check (distance "
            f"{self.distance:.1e}, limit {self.limit:.0e}); {self.plan_ms:.0f} ms a plan"
        )

    def write(self, folder: Path) -> None:
        sealed = self.model_copy(update={"checksums": _checksums(folder, self.file_sizes)})
        (folder / _VERDICT).write_text(sealed.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Verdict | None":
        """None unless the verdict and all its files are there, as they were written."""
        try:
            verdict = cls.model_validate_json((folder / _VERDICT).read_bytes())
            sizes = {name: (folder / name).stat().st_size for name in verdict.file_sizes}
            found = sizes, _checksums(folder, verdict.checksums)
        except (OSError, ValueError):
            return None
        return verdict if found == (verdict.file_sizes, verdict.checksums) else None


@functools.cache
def _environment() -> str:
    """A hash of all that a compiled stage and its verdict depend on, besides the bundle."""
    versions = sorted(
        f"{package.name} {package.version}"
        for package in importlib.metadata.distributions()
        if re.match(r"torch$|transformers$|onnx|tensorrt", package.name or "")
    )
    digest = hashlib.sha256(repr((processor.features(), registry.gpu_name(), versions)).encode())
    root = Path(geocog.__file__).parent
    for source in sorted([*root.glob("models/**/*.py"), *root.glob("runtime/backends/*.py")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _folders(bundle_id: str) -> Path:
    return cache_root() / bundle_id / _environment()


def _folder(bundle: Bundle, name: str) -> Path:
    return _folders(bundle.id) / name


def built(bundle_id: str) -> list[Verdict]:
    """Of the back ends that are compiled for this machine, fastest first."""
    found = (Verdict.read(_folders(bundle_id) / name) for name in registry.NAMES)
    return sorted(filter(None, found), key=lambda verdict: verdict.plan_ms)


def faster_than(bundle_id: str, backend: str) -> list[str]:
    """What to try where `backend` is too slow: those measured as faster, then the unmeasured."""
    verdicts = {verdict.backend: verdict for verdict in built(bundle_id)}
    own_ms = verdicts[backend].plan_ms if backend in verdicts else float("inf")
    faster = [v for v in verdicts.values() if v.passed and v.plan_ms < own_ms]
    rivals = registry.GPU if backend in registry.GPU else (*registry.GPU, *registry.CPU)
    untried = [name for name in rivals if name not in verdicts and not registry.obstacle(name)]
    return [
        *(f"backend:={verdict.backend} ({verdict.plan_ms:.0f} ms)" for verdict in faster),
        *(f"backend:={name} (not timed yet)" for name in untried[:2]),
    ]


def _check_apart(*arguments: str) -> "subprocess.CompletedProcess[str]":
    """In a child process, so that the memory goes back and a crashing compiler is only an error."""
    command = [sys.executable, "-m", _CHECKER, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, preexec_fn=end_with_parent
    )


def verify(bundle: Bundle, name: str) -> Verdict:
    """Compile and check `name`, unless that has been done."""
    if reason := registry.obstacle(name):
        raise BackendError(f"{name} cannot run here: {reason}")
    folder = _folder(bundle, name)
    if verdict := Verdict.read(folder):
        return verdict
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if verdict := Verdict.read(folder):
            return verdict
        _log.info("compiling %s and checking it against eager torch, once for this bundle", name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        child = _check_apart(name, str(bundle.path), str(folder))
        if not (verdict := Verdict.read(folder)):
            (log := folder / "build.log").write_text(child.stdout + child.stderr, encoding="utf-8")
            cause = (child.stderr.strip() or f"exit status {child.returncode}").splitlines()[-1]
            raise BackendError(f"{name} did not build: {cause} (details are in {log})")
    _log.info("%s", verdict)
    return verdict


def _fastest(bundle: Bundle, exact: bool) -> str:
    """Slower groups are only built if all of a faster one fail: each build takes minutes."""
    for group in registry.PREFERRED:
        verdicts = []
        for name in group:
            if not (registry.obstacle(name) or (exact and registry.precision_of(name) != EXACT)):
                try:
                    verdicts.append(verify(bundle, name))
                except BackendError as error:
                    _log.warning("%s", error)
        if passed := [verdict for verdict in verdicts if verdict.passed]:
            best = min(passed, key=lambda verdict: verdict.plan_ms)
            return best.backend if best.plan_ms < best.reference_ms else registry.REFERENCE
    return registry.REFERENCE


def choose_backend(bundle: Bundle, name: str = registry.AUTO) -> str:
    """The name of a back end that is compiled and has passed its check."""
    if name in (registry.AUTO, EXACT):
        return _fastest(bundle, name == EXACT)
    if name != registry.REFERENCE and not (verdict := verify(bundle, name)).passed:
        raise BackendError(f"{verdict}; choose another back end, or {registry.AUTO}")
    return name


def select_backend(bundle: Bundle, name: str = registry.AUTO) -> Backend:
    chosen = choose_backend(bundle, name)
    return registry.create(chosen, bundle, _folder(bundle, chosen))
