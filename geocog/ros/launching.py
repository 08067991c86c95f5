"""A graph as a description for `ros2 launch`."""

import itertools
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    LogInfo,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
    UnsetEnvironmentVariable,
)
from launch_ros.actions import LifecycleNode, Node
from launch_ros.parameter_descriptions import ParameterValue

from geocog.ros import graph, isolation
from geocog.ros.arguments import ARGUMENTS, Values


def _action(node: graph.NodeSpec) -> Node:
    exits = itertools.count()

    def on_exit(event: Any, context: LaunchContext) -> list[Shutdown]:
        ends = node.ends_launch(event.returncode, next(exits) > 0) and not context.is_shutdown
        return [Shutdown(reason=f"{node.name} ended")] * ends

    values = {k: ParameterValue(v, value_type=type(v)) for k, v in node.parameters.items()}
    return (LifecycleNode if node.lifecycle else Node)(
        package="geocog_ros",
        executable=node.program or node.name,
        name=node.name,
        namespace=node.namespace,
        parameters=[*node.parameter_files, values],
        remappings=list(node.remappings.items()),
        output="screen",
        on_exit=on_exit,
        respawn=node.respawns,
        respawn_delay=graph.RESPAWN_DELAY_S,
    )


def _isolation() -> list[Any]:
    environment = isolation.private_environment()
    return [
        *map(UnsetEnvironmentVariable, isolation.UNSET),
        *itertools.starmap(SetEnvironmentVariable, environment.items()),
        LogInfo(msg=isolation.how_to_join(environment)),
    ]


def description(launch: str) -> LaunchDescription:
    def actions(context: LaunchContext) -> list[Any]:
        given = {name: context.launch_configurations[name] for name in ARGUMENTS[launch]}
        first = _isolation() if Values.of(launch, given).flag("isolated") else []
        return [*first, *map(_action, graph.nodes(launch, given))]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS[launch].items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
