import argparse
from pathlib import Path

from geocog.models.geocot.release import import_release
from geocog.runtime.bundle import check_free, save_bundle


def run(arguments: argparse.Namespace) -> None:
    check_free(arguments.out)
    model = import_release(arguments.checkpoint, arguments.release, arguments.geometry)
    origin = f"the GeoCoTDrive NAVSIM checkpoint {Path(arguments.checkpoint).name}"
    bundle = save_bundle(model, arguments.out, imported=origin)
    print(f"wrote bundle {bundle.id} to {arguments.out}")
