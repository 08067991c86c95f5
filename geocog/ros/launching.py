"""A graph as a description for `ros2 launch`."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import LifecycleNode, Node
from launch_ros.parameter_descriptions import ParameterValue

from geocog.ros.graph import ARGUMENTS, nodes


def description(launch: str) -> LaunchDescription:
    def actions(context: LaunchContext) -> list[Node]:
        given = {name: context.launch_configurations[name] for name in ARGUMENTS[launch]}
        return [
            (LifecycleNode if node.lifecycle else Node)(
                package="geocog_ros",
                executable=node.name,
                name=node.name,
                namespace=node.namespace,
                parameters=[
                    *node.parameter_files,
                    {k: ParameterValue(v, value_type=type(v)) for k, v in node.parameters.items()},
                ],
                remappings=list(node.remappings.items()),
                output="screen",
                on_exit=[Shutdown()] if node.last else None,
            )
            for node in nodes(launch, given)
        ]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS[launch].items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
