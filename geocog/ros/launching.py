"""A graph as a description for `ros2 launch`."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import LifecycleNode
from launch_ros.parameter_descriptions import ParameterValue

from geocog.ros.graph import ARGUMENTS, nodes


def description(planner: str) -> LaunchDescription:
    def actions(context: LaunchContext) -> list[LifecycleNode]:
        given = {name: context.launch_configurations[name] for name in ARGUMENTS[planner]}
        return [
            LifecycleNode(
                package="geocog_ros",
                executable=node.name,
                name=node.name,
                namespace=node.namespace,
                parameters=[
                    node.parameter_file,
                    {k: ParameterValue(v, value_type=type(v)) for k, v in node.parameters.items()},
                ],
                remappings=list(node.remappings.items()),
                output="screen",
            )
            for node in nodes(planner, given)
        ]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS[planner].items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
