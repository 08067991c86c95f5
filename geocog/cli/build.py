import argparse

from geocog.planners.selection import choose_backend, verify
from geocog.runtime.backends.registry import REFERENCE
from geocog.runtime.bundle import Bundle


def run(arguments: argparse.Namespace) -> None:
    bundle = Bundle.open(arguments.bundle)
    name = choose_backend(bundle, arguments.backend)
    detail = "" if name == REFERENCE else f": {verify(bundle, name)}"
    print(f"bundle {bundle.id} runs on {name}{detail}")
