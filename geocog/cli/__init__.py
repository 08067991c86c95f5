"""The `geocog` command. A subcommand's imports wait until it runs, so that help is instant."""

import importlib
import keyword
import logging
import sys
from collections.abc import Sequence

from geocog.cli.parser import build_parser
from geocog.scene.errors import GeocogError


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="geocog: %(message)s")
    logging.getLogger("geocog").setLevel(logging.INFO)
    try:
        arguments = build_parser().parse(argv)
        module = arguments.command + "_" * keyword.iskeyword(arguments.command)
        return int(importlib.import_module(f"{__name__}.{module}").run(arguments) or 0)
    except (GeocogError, OSError) as error:
        print(f"geocog: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        print(f"geocog: {error}; this command needs geocog[data]", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
