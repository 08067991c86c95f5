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


def keep_to_share(index: int, processes: int) -> None:
    """Leave the other cores to the other processes, whose threads would spin against ours."""
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, allowed[index % len(allowed) :: processes])


def peak_mib(pid: int) -> float:
    """Of a process's resident memory. getrusage would count in what it was forked from."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(encoding="utf-8"))
    return int(found[1]) / 1024 if found else 0.0
