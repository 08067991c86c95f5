"""A recording on a vehicle's topics, at its own pace, with /clock."""

import time
from pathlib import Path

from pydantic import Field
from rclpy.executors import SingleThreadedExecutor

from geocog.logs import wire
from geocog.logs.drive import Drive
from geocog.logs.input_messages import placement_message, to_state
from geocog.logs.source import Selection
from geocog.logs.writer import drive_messages
from geocog.ros.arguments import pairs
from geocog.ros.interfaces import RELIABLE
from geocog.ros.lockstep import Port, namespaced
from geocog.ros.plain import PlainNode
from geocog.scene.errors import ConfigError, Failure
from geocog.scene.poses import SECOND_NS
from geocog.scene.schema import Schema

_TICK_NS = 20_000_000
_LONGEST_PAUSE_NS = 5 * SECOND_NS


class PlaySettings(Schema):
    bag: str = Field(default="", description="A bag, or a dataset.")
    scene: str = Field(default="", description="The scene of a dataset.")
    topics: str = Field(default="", description="As front=/cam0/image,odometry=/odom.")
    calibration: str = Field(default="", description="Calibration file, for a bag that lacks it.")
    nodes: str = Field(default="", description="Those to wait for, with commas between.")
    rate: float = Field(default=1.0, gt=0, le=100, description="Times faster than real time.")
    loop: bool = Field(default=False, description="Start again at the end.")


def _open(settings: PlaySettings) -> Drive:
    try:
        from geocog.logs.sources import open_drive
    except ModuleNotFoundError as error:
        raise ConfigError(f"{error}; playing a bag needs requirements/data.txt") from None
    calibration = Path(settings.calibration) if settings.calibration else None
    selection = Selection(settings.scene.split(), None, pairs(settings.topics), calibration)
    return open_drive(settings.bag, selection)


class PlayNode(PlainNode):
    """It plays what a planner reads, as `geocog convert` would write it, and nothing else."""

    def run(self) -> None:
        settings, executor = self.configured(PlaySettings), SingleThreadedExecutor()
        executor.add_node(self)
        drive, port = _open(settings), Port(self, executor, RELIABLE)
        # These may be sent only once, so they must have been found before that.
        port.publisher(wire.TF_STATIC, wire.TRANSFORMS)
        port.publisher("command", wire.COMMAND)
        port.await_readers(len(settings.nodes.replace(",", " ").split()))
        while True:
            self._play(drive, port, settings.rate)
            self.get_logger().info(f"{drive.name} has ended")
            if not settings.loop:
                return

    def _play(self, drive: Drive, port: Port, rate: float) -> None:
        now_ns, due = int(drive.track.stamps_ns[0]), time.monotonic()
        for item in drive_messages(drive):
            if isinstance(item, Failure):
                self.get_logger().warning(item.message, throttle_duration_sec=5.0)
                continue
            topic, stamp_ns, message = item
            now_ns = max(now_ns, stamp_ns - _LONGEST_PAUSE_NS)
            while now_ns < stamp_ns:
                step_ns = min(stamp_ns - now_ns, _TICK_NS)
                now_ns, due = now_ns + step_ns, max(due + step_ns / 1e9 / rate, time.monotonic())
                port.spin_until(due)
                port.publish_time(now_ns)
            port.publish(namespaced(topic), message)
            if message.__msgtype__ == wire.ODOMETRY:
                ego = to_state(message.header, message.pose.pose, None, message.child_frame_id)
                port.publish(wire.TF, placement_message(ego))
