"""The arguments of `geocog label`. Defaults are None, so that a misplaced option can be told."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

KINDS = ("grounding", "game-cot", "trajectory-vqa")
VQA_SETS = ("drivelm", "coda-lm", "nuscenes-qa", "nuinstruct")
KEY_VARIABLE = "GEOCOG_API_KEY"


def _number(kind: type, least: float, most: float = 1e6) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            name = "whole number" if kind is int else "number"
            raise ArgumentTypeError(f"{text!r} is not a {name} from {least:g} to {most:,.0f}")
        return value

    return parse


def label_arguments(
    parser: ArgumentParser, drive_options: Callable[[ArgumentParser], None]
) -> None:
    add = parser.add_argument
    add("drive", type=Path, help="a bag or dataset; with --from, a VQA set's annotations")
    add("--out", type=Path, required=True, help="the label folder; with --from, a new JSONL file")
    add("--kind", choices=KINDS, action="append", help="may be repeated; default: all")
    add(
        "--period",
        type=_number(float, 0),
        metavar="S",
        help="between labelled frames; default: 0 (every frame), or 0.5 with --endpoint",
    )
    add("--regions", type=_number(int, 1, 16), metavar="N", help="the most a frame; default: 3")
    drive_options(parser)

    add = parser.add_argument_group("by a model, instead of by rule").add_argument
    add("--endpoint", metavar="URL", help="OpenAI-compatible, such as http://localhost:8000/v1")
    add("--model", metavar="NAME", help="as the endpoint knows it")
    add("--key-variable", metavar="NAME", help=f"that holds the key; default: {KEY_VARIABLE}")
    add("--concurrency", type=_number(int, 1, 100), metavar="N", help="default: 4")
    add("--requests-per-minute", type=_number(float, 0.01), metavar="N", help="default: no limit")
    add("--retries", type=_number(int, 0, 100), metavar="N", help="default: 3")
    add("--timeout", type=_number(float, 0.01), metavar="S", help="of a request; default: 120")
    add("--retry-failed", action="store_const", const=True, help="where answers were invalid")

    add = parser.add_argument_group("review").add_argument
    add("--review", action="store_const", const=True, help="serve a page for the labels in --out")
    add("--port", type=_number(int, 0, 65535), help="on 127.0.0.1; default: a free one")

    add = parser.add_argument_group("convert driving VQA").add_argument
    add("--from", dest="vqa_set", choices=VQA_SETS, help="the set that DRIVE belongs to")
    add("--images", type=Path, metavar="ROOT", help="of nuScenes or CODA")
