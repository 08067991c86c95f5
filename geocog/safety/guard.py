"""Turns whatever plans arrive into a drivable trajectory, tick by tick."""

import math
from collections import deque

import numpy as np

from geocog.safety.checks import FARTHEST_M, Limits, SpeedRange, is_sound, objections
from geocog.safety.forecast import Forecast
from geocog.safety.tracking import Course, Motion, moved, roll_out
from geocog.safety.trajectory import STEP_NS, Mode, Objection, Trajectory
from geocog.scene.ego import EgoState
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS, Floats, wrap

ANY_SPEED: SpeedRange = (0.0, math.inf)
_FORECAST_KEPT_NS = 4 * SECOND_NS
_MOST_WAITING = 8
_TOO_FAST_MPS, _TOO_FAST_RPS = 150.0, 20.0
_WAITING = Objection("waiting", "no good plan yet")


def _motion(state: EgoState, stamp_ns: int) -> Motion:
    speed = max(state.forward_mps, 0.0)
    bend = state.yaw_rate_rps / max(speed, 1.0)
    now = Motion(state.x_m, state.y_m, state.heading_rad, speed, 0.0, bend)
    return moved(now, (stamp_ns - state.stamp_ns) / SECOND_NS)


class Guard:
    """It starts out stopping. `speeds` is the range that the planner was trained on.

    Its trajectories come from a vehicle model whose controls are bounded, so they keep the limits
    whatever a plan holds.
    """

    def __init__(self, limits: Limits | None = None, speeds: SpeedRange = ANY_SPEED) -> None:
        limits = limits or Limits()
        self.vehicle, self.rules, self._speeds = limits.vehicle, limits.rules, speeds
        self._verdicts: list[str] = []
        self._waiting: deque[Plan | Objection] = deque(maxlen=_MOST_WAITING)
        self._ego: EgoState | None = None
        self._last: Trajectory | None = None
        self._forget(_WAITING)

    def _forget(self, cause: Objection) -> None:
        """All that was known of the world no longer holds."""
        self._course: Course | None = None
        self._forecast: Forecast | None = None
        self._newest_ns = -math.inf
        self._stop("stopping", cause)

    def _stop(self, mode: Mode, cause: Objection) -> None:
        self._mode, self._objection, self._good = mode, cause, 0

    def observe(self, state: EgoState) -> None:
        """Odometry of the rear axle. What is implausible or out of order is left out."""
        last, turning = self._ego, abs(state.yaw_rate_rps) > _TOO_FAST_RPS
        if (
            turning
            or max(map(abs, state.row)) > FARTHEST_M
            or abs(state.forward_mps) > _TOO_FAST_MPS
        ):
            return
        if last and 0 <= last.stamp_ns - state.stamp_ns < SECOND_NS:
            return
        if last and (self._course or self._forecast):
            expected, gap_s = _motion(last, state.stamp_ns), (state.stamp_ns - last.stamp_ns) / 1e9
            jump_m = math.dist(expected[:2], state.row[:2])
            allowed_m = self.rules.max_offset_m + self.vehicle.max_braking_mps2 * gap_s**2 / 2
            if jump_m > allowed_m or gap_s < 0 or state.frame != last.frame:
                self._forget(Objection("odometry_jump", f"odometry jumped by {jump_m:.1f} m"))
        self._ego = state

    def offer(self, plan: Plan | Objection) -> None:
        """A plan, or why one cannot be used. It is judged at the next tick."""
        self._waiting.append(plan)

    def tick(self, now_ns: int) -> Trajectory:
        if self._last and now_ns < self._last.stamp_ns:
            self._last = None
            self._forget(Objection("clock_jump", "the clock went backwards"))
        if self._forecast and now_ns - self._forecast.stamp_ns > _FORECAST_KEPT_NS:
            self._forecast = None
        if (ego := self._ego) is None:
            self._waiting.clear()
            self._stop("stopping", Objection("no_odometry", "no odometry has arrived"))
            return Trajectory(now_ns, "", 0.0, np.zeros((0, 6)), self._mode, self._objection)
        motion, rows, self._verdicts = self._present(ego, now_ns), None, []
        while self._waiting:
            rows = self._judge(self._waiting.popleft(), now_ns, motion, ego.frame)
        if rows is None or self._mode != "driving":
            rows = self._fall_back(now_ns, motion)
        objection = None if self._mode == "driving" else self._objection
        plan_ns = self._course.stamp_ns if self._course else 0
        why = self._mode, objection, plan_ns, tuple(self._verdicts)
        self._last = Trajectory(now_ns, ego.frame, ego.z_m, rows, *why)
        return self._last

    def review(self, plan: Plan) -> Objection | None:
        """What a new guard makes of one plan that arrives at once, as an open-loop replay asks."""
        self.observe(plan.origin)
        self.offer(plan)
        trajectory = self.tick(plan.stamp_ns)
        return None if trajectory.verdicts == ("ok",) else trajectory.objection

    def foresees_by(self, plan: Plan) -> bool:
        """Whether the plan's agents were sound and fresh enough to be those that it goes by."""
        return self._forecast is not None and self._forecast.agents is plan.agents

    def _present(self, ego: EgoState, now_ns: int) -> Motion:
        """The vehicle now, holding the acceleration that it was last given."""
        last, age_s = self._last, (now_ns - ego.stamp_ns) / SECOND_NS
        step = round((now_ns - last.stamp_ns) / STEP_NS) if last else 0
        held = float(last.rows[min(max(step - 1, 0), len(last.rows) - 1), 4]) if last else 0.0
        if abs(age_s) <= self.rules.max_odometry_age_s:
            return _motion(ego, now_ns)._replace(acceleration_mps2=held)
        self._waiting.clear()
        when = f"{abs(age_s):.2f} s {'old' if age_s > 0 else 'ahead; check the clocks'}"
        cause = Objection("no_odometry", f"the odometry is {when}")
        self._stop("emergency" if self._mode == "emergency" else "stopping", cause)
        if last is None:
            return _motion(ego, ego.stamp_ns)
        # Blind, the best guess is that the vehicle did as it was told.
        told = Motion(*last.rows[min(step, len(last.rows) - 1)].tolist())
        return told._replace(acceleration_mps2=held)

    def _collision(self, now_ns: int, rows: Floats) -> Objection | None:
        return self._forecast.collision(self.vehicle, now_ns, rows) if self._forecast else None

    def _examine(self, plan: Plan, now_ns: int, motion: Motion, frame: str) -> Objection | None:
        agents = plan.agents
        if not is_sound(plan) or (agents and not Forecast.is_sound(plan, agents, FARTHEST_M)):
            return Objection(
                "malformed", "the plan is not finite, or not 1 to 60 s of rising times"
            )
        if plan.origin.frame != frame:
            return Objection("wrong_frame", f"the plan is in {plan.origin.frame!r}, not {frame!r}")
        found = next(objections(plan, now_ns, motion, self.vehicle, self.rules, self._speeds), None)
        if found and found.code in ("bad_stamp", "too_old"):
            return found
        if plan.stamp_ns <= self._newest_ns:
            return Objection("bad_stamp", "the plan is no newer than the one before")
        self._newest_ns = plan.stamp_ns
        # What a planner saw is worth having even when what it made of it is not.
        self._forecast = Forecast(plan, agents) if agents else self._forecast
        return found

    def _judge(
        self, plan: Plan | Objection, now_ns: int, motion: Motion, frame: str
    ) -> Floats | None:
        """The rows of following the plan, if it is good."""
        found = plan if isinstance(plan, Objection) else self._examine(plan, now_ns, motion, frame)
        if isinstance(plan, Plan) and not found:
            course = Course(plan.stamp_ns, *plan.path())
            rows = roll_out(self.vehicle, now_ns, motion, course)
            if not (found := self._collision(now_ns, rows)):
                self._verdicts.append("ok")
                self._course, self._good = course, self._good + 1
                if self._mode == "holding" or self._good >= self.rules.resume_plans:
                    self._mode = "driving"
                return rows
        assert found
        self._verdicts.append(found.code)
        if found.code == "collision":
            self._stop("emergency", found)
        else:
            self._stop("holding" if self._mode == "driving" else self._mode, found)
        return None

    def _fall_back(self, now_ns: int, motion: Motion) -> Floats:
        """The rows of a tick without a new plan to follow."""
        vehicle, rules, left_m = self.vehicle, self.rules, math.inf
        if course := self._course:
            station_m, offset_m = course.locate(motion)
            turn = abs(wrap(course.path.at(station_m)[2] - motion.heading_rad))
            left_m, age_s = course.end_m - station_m, (now_ns - course.stamp_ns) / SECOND_NS
            if abs(offset_m) > rules.max_offset_m or turn > 2 * rules.max_heading_error_rad:
                self._course = None
                if self._mode in ("driving", "holding"):
                    self._stop("stopping", Objection("off_course", "the vehicle has left the plan"))
            elif self._mode == "driving" and age_s > rules.max_plan_age_s:
                self._mode, self._objection = "holding", Objection("no_plan", "plans have ceased")
            if self._mode == "holding" and age_s >= rules.hold_s:
                self._stop("stopping", self._objection)
        if self._mode != "emergency":
            # Hard enough to stand before the planned path ends.
            needed = motion.speed_mps**2 / (2 * max(left_m, 1.0))
            braking = max(rules.stop_braking_mps2, needed) if self._mode == "stopping" else 0.0
            rows = roll_out(vehicle, now_ns, motion, self._course, braking)
            if not (found := self._collision(now_ns, rows)):
                return rows
            self._stop("emergency", found)
        return roll_out(vehicle, now_ns, motion, self._course, vehicle.max_braking_mps2)
