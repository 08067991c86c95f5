"""What this machine's processor is."""

import os
import platform
import re
from pathlib import Path


def _info(*keys: str) -> str:
    info = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    found = re.search(rf"(?m)^(?:{'|'.join(keys)})\s*: (.*)", info)
    return found[1] if found else ""


def name() -> str:
    return _info("model name") or platform.machine()


def features() -> list[str]:
    return sorted(_info("flags", "Features").split())


def cores() -> int:
    """Those that this process may use, which in a container or under taskset are not the host's."""
    return len(os.sched_getaffinity(0))
