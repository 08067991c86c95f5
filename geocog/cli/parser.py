"""The command line's arguments."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from geocog import __version__
from geocog.cli.label_arguments import label_arguments
from geocog.ros.arguments import ARGUMENTS
from geocog.ros.graph import PLANNERS, VEHICLES
from geocog.scene.errors import ConfigError

_BUNDLE = "bundle folder or hub id"
_BACKEND = "auto, fp32, eager, onnx-int8, onnx-fp32, tensorrt-fp16, cuda-graphs-bf16, ..."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see {self.prog} --help")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        """Unlike `parse_args`, takes `settings` on both sides of an option."""
        arguments, rest = self.parse_known_args(argv)
        if rest and ("settings" not in arguments or any(word.startswith("-") for word in rest)):
            self.error(f"unrecognised arguments: {' '.join(rest)}")
        if rest:
            arguments.settings += rest
        return arguments


def _role_and_topic(text: str) -> tuple[str, str]:
    role, equals, topic = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give ROLE=NAME, such as odometry=/odom")
    return role, "/" + topic.lstrip("/")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _drive_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scene", metavar="NAMES", help="scenes of a dataset, with commas between")
    parser.add_argument(
        "--split", help="a nuScenes split, or one of NAVSIM's train_test_split files"
    )
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="for a bag that lacks it")
    parser.add_argument(
        "--topic",
        type=_role_and_topic,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="a bag's topic for a camera (front, back_left, ...), CAMERA_info, odometry, "
        "command or route, where several fit; or NAVSIM's camera for one of those",
    )


def build_parser() -> Parser:
    parser = Parser(prog="geocog", description="Vision-language-action planners for ROS 2.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "watch a shipped planner drive the simulator through real ROS 2 nodes")
    demo.add_argument("--bundle", help="default: geocot-nano, then wcog-nano on the first seed")
    demo.add_argument("--seeds", default="7", metavar="A:B", help="default: 7")
    demo.add_argument("--out", type=Path, default=Path("out/demo"), help="default: out/demo")

    inspect = command("inspect", "show what a bag, dataset or bundle holds and how it will be read")
    inspect.add_argument("path", type=Path)
    inspect.add_argument("--json", action="store_true")
    _drive_options(inspect)

    convert = command("convert", "write a dataset scene as an MCAP bag")
    convert.add_argument("source", type=Path)
    convert.add_argument("out", type=Path, help="a new bag folder, or a file that ends in .mcap")
    _drive_options(convert)

    replay = command("replay", "plan over a bag or dataset, and score the plans")
    replay.add_argument("drive", type=Path)
    replay.add_argument("--bundle", required=True, help=f"{_BUNDLE}, or constant-velocity")
    replay.add_argument("--out", type=Path, default=Path("out/replay"), help="default: out/replay")
    replay.add_argument("--ros", action="store_true", help="through the real node, in lock-step")
    replay.add_argument("--backend", help=f"{_BACKEND}; default: fp32 for a dataset, else auto")
    replay.add_argument("--against", metavar="BUNDLE", help="a second bundle, to compare with")
    replay.add_argument(
        "--every", type=float, default=0.0, metavar="S", help="plan one frame in S seconds"
    )
    replay.add_argument("--workers", type=_positive, help="default: one a core, as memory allows")
    replay.add_argument(
        "--submission", type=Path, metavar="TEAM.yaml", help="for NAVSIM's leaderboard"
    )
    replay.add_argument("--composed", action="store_true", help="with --ros: WCog-VLA in one node")
    replay.add_argument(
        "--trajectory",
        choices=("diffusion", "text", "reasoned-text"),
        help="where WCog-VLA's plan comes from; default: diffusion",
    )
    replay.add_argument(
        "--reasoning-period", type=float, metavar="S", help="of Game-CoT; default: 2; 0 for none"
    )
    replay.add_argument("--vehicle", type=Path, metavar="FILE", help="the guard's limits")
    _drive_options(replay)

    sim = command("sim", "drive the simulator in closed loop, and score the episodes")
    sim.add_argument("--bundle", required=True, help=f"{_BUNDLE}, constant-velocity or expert")
    sim.add_argument("--seeds", default="0:16", metavar="A:B", help="without B; default: 0:16")
    sim.add_argument("--out", type=Path, default=Path("out/sim"), help="default: out/sim")
    sim.add_argument("--ros", action="store_true", help="through the real nodes, in lock-step")
    sim.add_argument("--backend", help=f"{_BACKEND}; default: auto")
    sim.add_argument("--workers", type=_positive, help="default: one a core, as memory allows")
    sim.add_argument("--latency", type=float, default=0.0, metavar="S", help="of each plan")
    sim.add_argument("--no-guard", action="store_true", help="follow the plans as they are")
    sim.add_argument("--blank", action="store_true", help="give the planner black images")
    sim.add_argument("--record", action="store_true", help="write each episode as a bag too")

    up = command("up", "start the nodes of a launch file, without ros2 launch")
    up.add_argument("launch", choices=ARGUMENTS)
    up.add_argument("settings", nargs="*", metavar="NAME:=VALUE", help="launch arguments")
    up.add_argument("--bundle", help="the same as bundle:=")

    doctor = command("doctor", "check the install and, given a launch, its bundle and live topics")
    doctor.add_argument("launch", nargs="?", choices=VEHICLES)
    doctor.add_argument("settings", nargs="*", metavar="NAME:=VALUE", help="launch arguments")
    doctor.add_argument("--bundle", help="the same as bundle:=")
    doctor.add_argument("--listen", type=_positive, default=3, metavar="S", help="default: 3")

    train = command("train", "train a bundle from a recipe")
    train.add_argument("recipe", help="a YAML file, or a shipped recipe such as geocot-small")
    train.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="e.g. stages.0.epochs=3")
    train.add_argument("--data", type=Path, help="a bag or dataset, in place of the recipe's")
    train.add_argument("--out", type=Path, required=True, help="a new folder for the bundle")
    train.add_argument("--labels", type=Path, metavar="DIR", help="from geocog label, for --data")
    train.add_argument("--check", action="store_true", help="check the data and estimate the cost")
    _drive_options(train)

    label_arguments(command("label", "make, convert or review training labels"), _drive_options)

    release = command("import", "turn the released GeoCoTDrive NAVSIM checkpoint into a bundle")
    release.add_argument("checkpoint", help="its folder or hub id")
    release.add_argument("--release", type=Path, required=True, help="a copy of its code")
    release.add_argument("--geometry", help="DA3 or VGGT, if the checkpoint does not hold it")
    release.add_argument("--out", type=Path, required=True, help="a new folder for the bundle")

    build = command("build", "compile a bundle and check it against eager torch, ahead of time")
    build.add_argument("--bundle", required=True, help=_BUNDLE)
    build.add_argument("--backend", default="auto", help=_BACKEND)
    build.add_argument("--vehicle", type=Path, metavar="FILE", help="the guard's limits")

    bench = command("bench", "time each back end beside eager torch")
    bench.add_argument("drive", type=Path, nargs="?", help="default: drawn frames")
    bench.add_argument("--bundle", help=f"{_BUNDLE}; default: random weights of --size")
    bench.add_argument("--size", choices=("nano", "small", "paper"), default="small")
    bench.add_argument("--planner", choices=PLANNERS, help="without --bundle; default: both")
    bench.add_argument("--backend", action="append", default=[], help="default: all that run here")
    bench.add_argument("--frames", type=_positive, help="default: 10, or 20 with --ros")
    bench.add_argument("--baseline-frames", type=_positive, metavar="N", help="default: all")
    bench.add_argument("--grammar", choices=("text", "compact"), help="of random GeoCoTDrive")
    bench.add_argument("--view", nargs=2, type=_positive, metavar=("W", "H"), help="its view")
    bench.add_argument("--teacher", metavar="BUNDLE", help="GeoCoTDrive writes this one's answers")
    bench.add_argument(
        "--ros", action="store_true", help="time the nodes instead; default: the shipped bundles"
    )
    bench.add_argument(
        "--scorer", type=Path, metavar="VECTORS", help="time the NAVSIM scorer instead"
    )
    bench.add_argument(
        "--training", action="store_true", help="time --frames training steps instead"
    )
    bench.add_argument("--json", action="store_true")
    _drive_options(bench)
    return parser
