"""Where compiled stages and dataset indexes are kept. All of it can be deleted."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path


def cache_root() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GEOCOG_CACHE") or user_cache / "geocog")


def fingerprint(files: Iterable[Path], *more: object) -> str:
    """Changes when one of the files is moved or written, without reading any."""
    states = [(str(path.resolve()), (s := path.stat()).st_size, s.st_mtime_ns) for path in files]
    return hashlib.sha256(repr((sorted(states), more)).encode()).hexdigest()[:16]
