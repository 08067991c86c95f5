"""Compares the scorer with golden vectors, and collects every difference."""

from collections import defaultdict

import numpy as np

from geocog.metrics.navsim import Scorer, epdms, extended_comfort, simulate
from geocog.metrics.navsim.tracks import VEHICLE
from geocog.scene.poses import wrap

TOLERANCE = 1e-6
CONTINUOUS = {"ep", "progress_m", "pdms", "score14", "epdms", "epdms_without_ec"}


class Comparison:
    def __init__(self):
        self.differences = []
        self.largest = defaultdict(float)

    def same(self, where, ours, theirs):
        if ours != theirs:
            self.differences.append(f"{where}: {ours} instead of {theirs}")

    def close(self, where, ours, theirs, heading=None):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        if ours.shape != theirs.shape:
            return self.same(f"{where} shape", ours.shape, theirs.shape)
        error = ours - theirs
        if heading is not None:
            error[..., heading] = wrap(error[..., heading])
        worst, name = np.abs(error).max(), where.split()[-1]
        self.largest[name] = max(self.largest[name], worst)
        if not worst <= TOLERANCE:
            self.differences.append(f"{where}: off by {worst:.2e}")

    def columns(self, where, ours, theirs):
        for name, value in theirs.items():
            check = self.close if name in CONTINUOUS else self.same
            check(f"{where} {name}", ours[name], np.inf if value is None else value)


def row(columns, index):
    return {name: values[index] for name, values in columns.items()}


def compare_scene(compare, case, scorer):
    record, where = case.record, f"{case.record['id']} v{scorer.version}"
    reference = record["reference"][f"v{scorer.version}"]
    compare.same(f"{where} route", scorer.route_lanes, record["route_lane_ids"])
    compare.same(f"{where} map", sorted(scorer.course.surroundings.ids), sorted(record["map_ids"]))
    compare.close(f"{where} centerline", scorer.course.centerline[:, :2], record["centerline"])
    compare.close(f"{where} human_plan", case.scene.human, record["human_plan"], heading=2)
    compare.close(f"{where} reference", scorer.reference.poses, reference["poses"], heading=2)
    proposals = scorer.reference.proposal_scores
    compare.close(f"{where} proposals", proposals, reference["proposal_scores"])


def compare_v1(compare, case):
    compare_scene(compare, case, scorer := Scorer(case.scene, 1))
    scores = scorer.score(case.plans)
    for i, plan in enumerate(case.record["plans"]):
        where = f"{case.record['id']} plan {i} v1"
        compare.close(f"{where} states", scores.states[i], plan["states"], heading=2)
        ours = row(scores.unfiltered | scores.parts | {"pdms": scores.total}, i)
        compare.columns(where, ours, plan["v1"])
        reference = case.record["reference"]["v1"]["scores"]
        compare.columns(f"{where} reference", row(scores.reference, i), reference)


def compare_v2(compare, case):
    compare_scene(compare, case, scorer := Scorer(case.scene, 2))
    previous = simulate(case.previous, case.previous_plans)
    gap_s = (case.scene.stamps_us[-1] - case.previous.stamps_us[-1]) / 1e6
    for key, reactive in ("v2", False), ("v2_reactive", True):
        chosen = [i for i, plan in enumerate(case.record["plans"]) if key in plan]
        scores = scorer.score(case.plans[chosen], reactive=reactive)
        for i, number in enumerate(chosen):
            plan, where = case.record["plans"][number], f"{case.record['id']} plan {number} {key}"
            compare.close(f"{where} states", scores.states[i], plan["states"], heading=2)
            parts, unfiltered = row(scores.parts, i), row(scores.unfiltered, i)
            groups = {
                "filtered": parts,
                "unfiltered": unfiltered | {"score14": epdms(unfiltered, None)},
                "reference": row(scores.reference, i),
                "human": row(scorer.human(reactive), 0),
            }
            for name, ours in groups.items():
                compare.columns(f"{where} {name}", ours, plan[key][name])
            ec = extended_comfort(scores.states[i], previous[number], gap_s)
            totals = {"ec": ec, "epdms": epdms(parts, ec), "epdms_without_ec": scores.total[i]}
            compare.columns(where, totals, {name: plan[key][name] for name in totals})
            if reactive and not plan[key]["leader_tie"]:
                compare_vehicles(compare, where, scores.traffic[i], plan[key]["vehicles"])


def compare_vehicles(compare, where, traffic, theirs):
    tracks, ours = traffic.tracks, defaultdict(list)
    for i in np.flatnonzero(tracks.kinds == VEHICLE):
        for k in (10, 20, 30, 40):
            if not np.isnan(tracks.boxes[i, k, 0]):
                ours[tracks.ids[i]].append([k, *tracks.boxes[i, k, :3], traffic.speeds_mps[i, k]])
    compare.same(f"{where} present", sorted(ours), sorted(theirs))
    for token in ours.keys() & theirs.keys():
        compare.close(f"{where} {token} vehicles", ours[token], theirs[token], heading=3)
