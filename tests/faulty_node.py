"""`geocot_node`, whose planner misbehaves as the file in $GEOCOG_TEST_FAULT says."""

import ctypes
import dataclasses
import os
import sys
import time
from pathlib import Path

import numpy as np

from geocog.planners.base import Stopwatch
from geocog.ros.jobs import GeoCotJob
from geocog.ros.node import JobNode
from geocog.ros.spinning import spin


class FaultyJob(GeoCotJob):
    def __init__(self, settings):
        super().__init__(settings)
        self._sound, self.model.plan = self.model.plan, self._plan

    def _plan(self, observation):
        stopwatch, plan = Stopwatch(), self._sound(observation)
        match Path(os.environ["GEOCOG_TEST_FAULT"]).read_text():
            case "nan":
                return dataclasses.replace(plan, poses=plan.poses * np.nan)
            case "swerve":
                return dataclasses.replace(plan, poses=plan.poses[:, [0, 0, 2]] * (0.6, 0.8, 1))
            case "memory":
                np.empty(2**60, np.uint8)
            case "hang":  # In an extension that keeps the GIL.
                ctypes.PyDLL(None).sleep(600)
            case "slow":
                time.sleep(0.35)
                return dataclasses.replace(plan, latency_ms=stopwatch.latency_ms())
        return plan


if __name__ == "__main__":
    sys.exit(spin("geocot_node", lambda name: JobNode(name, FaultyJob)))
