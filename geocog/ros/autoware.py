"""The guard's trajectory and a plan's agents in Autoware's messages."""

import math
import uuid
from typing import Any

import numpy as np

from geocog.logs.autoware import CATEGORIES, by_distance
from geocog.ros.interfaces import RELIABLE, ros_class
from geocog.ros.typed import set_pose, set_time, stamped
from geocog.safety.forecast import Forecast
from geocog.safety.trajectory import Trajectory
from geocog.safety.vehicle import Vehicle
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS, rotate

TRAJECTORY = "autoware_planning_msgs/msg/Trajectory"
OBJECTS = "autoware_perception_msgs/msg/PredictedObjects"
_PATH_STEP_S = 0.5


def _perception(name: str) -> Any:
    return ros_class(f"autoware_perception_msgs/msg/{name}")()


class AutowareOutputs:
    """In the installed packages' own classes, whichever release they are of."""

    def __init__(self, node: Any, prefix: str, vehicle: Vehicle) -> None:
        self._trajectories = node.create_publisher(
            ros_class(TRAJECTORY), f"{prefix}/trajectory", RELIABLE
        )
        self._objects = node.create_publisher(ros_class(OBJECTS), f"{prefix}/objects", RELIABLE)
        # Track numbers start again with perception, and must not be taken for another source's.
        self._wheelbase_m, self._source = vehicle.wheelbase_m, uuid.uuid4()

    def publish_trajectory(self, trajectory: Trajectory) -> None:
        """Nothing before the first odometry: Autoware has no meaning for an empty one."""
        if not len(trajectory.rows):
            return
        message = stamped(TRAJECTORY, trajectory.stamp_ns, trajectory.frame)
        for time_s, x, y, heading, speed, acceleration, bend in by_distance(trajectory).tolist():
            point = ros_class(f"{TRAJECTORY}Point")()
            set_time(point.time_from_start, round(time_s * SECOND_NS))
            set_pose(point.pose, x, y, trajectory.z_m, heading)
            point.longitudinal_velocity_mps, point.acceleration_mps2 = speed, acceleration
            point.heading_rate_rps = speed * bend
            point.front_wheel_angle_rad = math.atan(self._wheelbase_m * bend)
            message.points.append(point)
        self._trajectories.publish(message)

    def publish_objects(self, plan: Plan) -> None:
        """Each with the path that the guard expects of it."""
        agents = plan.agents
        if not agents or not self._objects.get_subscription_count():
            return
        message = stamped(OBJECTS, plan.stamp_ns, plan.origin.frame)
        paths = Forecast(plan, agents).boxes(np.arange(0, plan.times_s[-1] + 1e-6, _PATH_STEP_S))
        for index, (box, category) in enumerate(zip(agents.boxes, agents.categories, strict=True)):
            item, kind, path = map(
                _perception, ("PredictedObject", "ObjectClassification", "PredictedPath")
            )
            item.object_id.uuid = list(uuid.uuid5(self._source, agents.ids[index]).bytes)
            item.existence_probability = float(np.nan_to_num(agents.scores[index]).clip(0, 1))
            kind.label = CATEGORIES.index(category) if category in CATEGORIES else 0
            kind.probability = path.confidence = 1.0
            size, motion = item.shape.dimensions, item.kinematics
            size.x, size.y, size.z = box[3:6].tolist()
            for x, y, heading in paths[index, :, :3].tolist():
                path.path.append(pose := ros_class("geometry_msgs/msg/Pose")())
                set_pose(pose, x, y, plan.origin.z_m + box[2], heading)
            set_time(path.time_step, round(_PATH_STEP_S * SECOND_NS))
            motion.initial_pose_with_covariance.pose = path.path[0]
            own = motion.initial_twist_with_covariance.twist.linear
            own.x, own.y = rotate(np.nan_to_num(agents.velocities_mps[index]), -box[6]).tolist()
            item.classification, motion.predicted_paths = [kind], [path]
            message.objects.append(item)
        self._objects.publish(message)
