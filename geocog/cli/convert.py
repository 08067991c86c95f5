import argparse
import sys

from geocog.cli.options import selection
from geocog.logs.sources import open_drive
from geocog.logs.writer import write_drive


def run(arguments: argparse.Namespace) -> None:
    drive = open_drive(arguments.source, selection(arguments))
    if failures := write_drive(drive, arguments.out):
        first = failures[0].message
        print(f"geocog: {len(failures)} images are left out; the first: {first}", file=sys.stderr)
    print(f"wrote {drive.name} to {arguments.out}")
