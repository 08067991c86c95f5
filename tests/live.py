"""Real nodes in their own processes, and a node of the test's that talks to them."""

import contextlib
import dataclasses
import time
from collections import defaultdict

from lifecycle_msgs.srv import ChangeState

from geocog.logs import wire
from geocog.logs.input_messages import to_message, topic_of
from geocog.ros import graph
from geocog.ros.interfaces import LATCHED, RELIABLE, ros_class
from geocog.ros.lockstep import own_node
from geocog.ros.processes import private_network, running


def stamps(messages):
    return {wire.nanoseconds(message.header.stamp) for message in messages}


class Peer:
    """Publishes and receives rclpy's own typed messages, as a user's node would."""

    def __init__(self, node, executor):
        self.node, self._executor = node, executor
        self.heard, self._publishers, self._last = defaultdict(list), {}, None
        self.listen("/diagnostics", wire.DIAGNOSTICS)

    def listen(self, topic, kind):
        inbox = self.heard[topic]
        self.node.create_subscription(ros_class(kind), topic, lambda m: inbox.append(m), RELIABLE)
        return inbox

    def until(self, condition, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            assert time.monotonic() < deadline, self._last
            self._executor.spin_once(timeout_sec=0.02)
        return result

    def send(self, *events):
        for event in events:
            topic, message = topic_of(event, ""), to_message(event)
            if topic not in self._publishers:
                qos = LATCHED if topic == wire.TF_STATIC else RELIABLE
                kind = ros_class(message.__msgtype__)
                self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
            self.until(self._publishers[topic].get_subscription_count)
            self._publishers[topic].publish(wire.serialise(message))

    def repeat(self, events, condition):
        """Send the events each second: best-effort inputs lose what comes before discovery ends."""
        due = [0.0]

        def sent_and_true():
            if time.monotonic() > due[0]:
                self.send(*events)
                due[0] = time.monotonic() + 1
            return condition()

        return self.until(sent_and_true)

    def reported(self, code):
        """The message and values of an unread diagnostic with this code."""
        while self.heard["/diagnostics"]:
            (self._last,) = self.heard["/diagnostics"].pop(0).status
            values = {pair.key: pair.value for pair in self._last.values}
            if values["code"] == code:
                return self._last.message, values
        return None

    def status(self, code):
        return self.until(lambda: self.reported(code))

    def transition(self, node, label):
        client = self.node.create_client(ChangeState, f"/{node}/change_state")
        self.until(client.service_is_ready)
        request = ChangeState.Request()
        request.transition.label = label
        answer = client.call_async(request)
        self.until(answer.done)
        return answer.result().success


@contextlib.contextmanager
def launched(planner, arguments, **parameters):
    """Without the guard, unless `arguments` ask for it."""
    specs = [
        dataclasses.replace(spec, parameters=spec.parameters | parameters)
        for spec in graph.nodes(planner, {"image": "/front/image", "guard": "false", **arguments})
    ]
    with private_network(), running(specs) as processes, own_node("test") as ours:
        yield Peer(*ours), processes
