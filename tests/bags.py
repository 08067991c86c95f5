"""Bags of any messages, good or bad."""

from geocog.logs.input_messages import to_message, topic_of
from geocog.logs.writer import bag_writer


def write_bag(path, events, rename=lambda topic: topic):
    with bag_writer(path) as write:
        for event in events:
            write(rename(topic_of(event, "")), event.stamp_ns, to_message(event))
    return path
