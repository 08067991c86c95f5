"""Regions by geometry and Game-CoT by roll-out, on scenes that can be worked out on paper."""

import dataclasses
import itertools
import re

import numpy as np
import pytest

import navsim_scenes
from geocog.logs.sources import open_drive
from geocog.models.geocot import text as geocot_text
from geocog.models.template import Words
from geocog.models.tokenizer import tiny_tokenizer
from geocog.models.wcog import text as wcog_text
from geocog.models.wcog.actions import action_of
from geocog.scene.corridor import intended_path
from geocog.scene.ground import INTERSECTION, OFF_ROAD, ground_at
from geocog.scene.path import Path
from geocog.scene.poses import coast, compose
from geocog.scene.regions import CATEGORIES, planning_regions
from geocog.scene.roadmap import Area, Block, Lane, RoadMap
from geocog_training.labels.game import PHRASES, reason, with_action
from geocog_training.labels.moment import front_observations
from geocog_training.labels.stackelberg import Move, play
from labelled import CALIBRATION, CAMERA, SIZES_M, TIMES_S, Street, agents

CRITICAL, BOUNDARY, CONFLICT, OCCLUDED, DENSE = geocot_text.CATEGORIES


def regions(*objects, command="straight", speed_mps=8, count=8, road=None, pose=(0, 0, 0)):
    poses = TIMES_S[:, None] * [speed_mps, 0, 0]
    seen = CAMERA, CALIBRATION, count, road, np.array(pose, float)
    return planning_regions(agents(*objects), poses, command, *seen)


def kinds(*objects, **options):
    return [region.category for region in regions(*objects, **options)]


def pinhole(x, y, z):
    return 0.5 - 128 / 192 * y / (x - 1.5), 0.5 + 128 / 96 * (1.5 - z) / (x - 1.5)


def random_objects(random, count):
    places = random.uniform((-15, -9, -9, -2), (45, 9, 9, 2), (count, 4))
    places[random.random(count) < 0.4, 2:] = 0
    return [(str(random.choice(list(SIZES_M))), *place) for place in places]


def test_the_categories_are_the_planners():
    assert CATEGORIES == geocot_text.CATEGORIES


def test_the_car_ahead_is_critical_and_one_in_the_next_lane_is_not():
    (region,) = regions(("car", 14, 0), ("car", 20, 3.6, -8, 0), ("car", -9, 0))
    assert region.category == CRITICAL
    assert region.box == pytest.approx((*pinhole(11.8, 0.9, 1.5), *pinhole(11.8, -0.9, 0)), 1e-3)


def test_the_command_makes_oncoming_traffic_critical():
    oncoming = "car", 20, 3.6, -8, 0
    assert [kinds(oncoming, command=c) for c in ("left", "right")] == [[CRITICAL], []]


def test_the_reach_grows_with_speed():
    assert [kinds(("car", 45, 0), speed_mps=v) for v in (0, 4, 12)] == [[], [], [CRITICAL]]


def test_a_hidden_object_is_not_labelled():
    assert kinds(("pedestrian", 25, 0)) == [CRITICAL]
    assert regions(("truck", 14, 0), ("pedestrian", 25, 0)) == regions(("truck", 14, 0))


def test_the_area_behind_a_parked_truck_is_unknown():
    (region,) = regions(("truck", 16, -3.4))
    x, y = pinhole(22, -2.5, 1)
    assert region.category == OCCLUDED
    assert region.box[0] < x < region.box[2] and region.box[1] < y < region.box[3]
    assert kinds(("truck", 16, -3.4, 8, 0)) == kinds(("car", 16, -3.4)) == []


def test_a_crossing_car_marks_where_it_will_cross():
    car, conflict = regions(("car", 20, 9, 0, -5))
    assert (car.category, conflict.category) == (CRITICAL, CONFLICT)
    assert conflict.box == pytest.approx((*pinhole(18, 2.5, 1), *pinhole(18, -2.5, 0)), abs=0.03)
    assert kinds(("car", 20, 9, 0, 5)) == []


def test_a_group_is_one_dense_area():
    group = [("pedestrian", 15, -2.5 - step) for step in range(4)]
    (region,) = regions(*group)
    assert region.category == DENSE
    assert region.box[2] == pytest.approx(pinhole(14.7, -5.8, 0)[0], abs=1e-3)
    assert DENSE not in kinds(*group[:2])


def test_the_boundary_is_on_the_side_of_the_command():
    road = navsim_scenes.road()
    left, right = regions(road=road)
    assert (left.category, right.category) == (BOUNDARY, BOUNDARY)
    assert right.box[0] == pytest.approx(pinhole(45, -2, 0)[0], abs=0.01)
    assert right.box[2:] == pytest.approx(pinhole(5.5, -2, 0), abs=0.06)
    for command, expected in {"left": left, "right": right, "straight": right}.items():
        assert regions(road=road, command=command, count=1) == [expected]


def test_an_intersection_is_a_conflict_area_towards_the_turn():
    road = navsim_scenes.road(2, 40)
    boxes = [
        next(r.box for r in regions(road=road, command=command) if r.category == CONFLICT)
        for command in ("left", "straight", "right")
    ]
    assert boxes[0][0] < boxes[1][0] < boxes[2][0]
    assert boxes[1][0] == pytest.approx(pinhole(20, 4, 0)[0], abs=0.015)
    assert CONFLICT not in kinds(road=road, pose=(35, 0, 0))


def test_the_ground_agrees_with_shapely_anywhere_in_the_world():
    shapely, random = pytest.importorskip("shapely"), np.random.default_rng(0)
    for _ in range(10):
        pose = random.uniform((-4e6, -4e6, -3), (4e6, 4e6, 3))
        ring, hole, crossing = (
            compose(pose, np.pad(navsim_scenes.rectangle(*sides), ((0, 0), (0, 1))))[:, :2]
            for sides in ((-500, 500, -6, 6), (5, 15, -1, 3), (20, 30, -9, 9))
        )
        road = RoadMap([Block(Area("a", ring, (hole,)))], intersections=[Area("b", crossing)])
        points = random.uniform((0, -12, 0), (40, 12, 0), (300, 3))
        ground = ground_at(road, pose, points[:, 0] + 1j * points[:, 1])
        places = shapely.points(compose(pose, points)[:, :2])
        junction = shapely.Polygon(crossing)
        paved = shapely.Polygon(ring, [hole]).union(junction)
        for shape, found in (paved, ground != OFF_ROAD), (junction, ground == INTERSECTION):
            clear = shapely.distance(shape.boundary, places) > 0.25
            assert (found == shapely.contains(shape, places))[clear].all()


def test_regions_are_well_formed_whatever_the_order_of_the_agents():
    random, road, seen = np.random.default_rng(1), navsim_scenes.road(2, 40), set()
    for _ in range(150):
        objects = random_objects(random, random.integers(16))
        options = {"speed_mps": random.uniform(-2, 15), "road": road, "count": 4}
        found = regions(*objects, **options)
        assert found == regions(*objects[::-1], **options) and len(found) <= 4
        for region in found:
            x1, y1, x2, y2 = region.box
            assert 0 <= x1 <= x2 - 0.049 <= 0.952 and 0 <= y1 <= y2 - 0.119 <= 0.882
            seen.add(region.category)
    assert seen == set(CATEGORIES)


def test_no_known_future_means_straight_on():
    found = planning_regions(
        agents(("car", 12, 0)), np.zeros((0, 3)), "unknown", CAMERA, CALIBRATION, 3
    )
    assert found == regions(("car", 12, 0))


def lane_change(left_m):
    x = 10 * TIMES_S
    y, slope = 1 - np.cos(np.pi * x / 40), np.pi / 40 * np.sin(np.pi * x / 40)
    return np.column_stack([x, left_m / 2 * y, np.arctan(left_m / 2 * slope)])


def straight(speed_mps, acceleration_mps2):
    moving_s = np.minimum(TIMES_S, -speed_mps / acceleration_mps2 if acceleration_mps2 < 0 else 9)
    return (moving_s * (speed_mps + acceleration_mps2 * moving_s / 2))[:, None] * [1, 0, 0]


@pytest.mark.parametrize(
    ("poses", "action"),
    [
        (straight(10, 0), ("keep speed", "keep lane")),
        (straight(10, 1), ("accelerate", "keep lane")),
        (straight(10, -1), ("slow down", "keep lane")),
        (straight(10, -3), ("stop", "keep lane")),
        (coast(np.array([10, 0]), 0.3, TIMES_S), ("keep speed", "turn left")),
        (coast(np.array([10, 0]), -0.3, TIMES_S), ("keep speed", "turn right")),
        (coast(np.array([10, 0]), 0.08, TIMES_S), ("keep speed", "keep lane")),
        (lane_change(3.5), ("keep speed", "change left")),
        (lane_change(-3.5), ("keep speed", "change right")),
    ],
)
def test_actions(poses, action):
    assert action_of(10, TIMES_S, poses) == action


def first_reasoning(*objects, **options):
    drive = Street(objects, **options)
    return reason(drive, next(drive.observations([CAMERA])))


def scores(reasoning):
    rows = re.findall(r"(\w[\w ]+) safety (\d) efficiency (\d)", reasoning.payoff)
    return {name: (int(safety), int(efficiency)) for name, safety, efficiency in rows}


def test_only_stopping_is_safe_before_a_standing_car():
    found = first_reasoning(("car", 28, 0), acceleration_mps2=-3)
    assert found.critical_objects == "A car ahead 28 m standing"
    assert (found.action, found.responses) == ("stop, keep lane", "A stays")
    assert [safety for safety, _ in scores(found).values()] == [0, 0, 0, 9]
    assert found.payoff.endswith("best is stop")


def test_the_text_says_when_the_driver_did_not_choose_the_best():
    found = first_reasoning(acceleration_mps2=-3)
    assert found.payoff.endswith("best is keep speed, but the driver chose stop")
    assert (found.critical_objects, found.action) == ("none", "stop, keep lane")


@pytest.mark.parametrize("velocities", [True, False])
def test_a_reply_depends_on_the_leaders_move(velocities):
    found = first_reasoning(("car", -12, 0, 10, 0), velocities=velocities)
    replies = dict(re.findall(r"if ([\w ]+): A (\w+)", found.game))
    assert replies["keep speed"] == replies["accelerate"] == "keeps"
    assert (replies["slow down"], replies["stop"]) == ("yields", "brakes")


def test_there_is_no_game_without_boxes_or_a_future():
    without, drive = Street(), Street([])
    assert reason(without, next(without.observations([CAMERA]))) is None
    assert [reason(drive, o) is None for o in drive.observations([CAMERA])][-3:] == [0, 1, 1]


def test_any_game_is_consistent_brief_and_in_the_vocabulary():
    random = np.random.default_rng(2)
    tokenizer = tiny_tokenizer([*PHRASES, *wcog_text.PHRASES])
    known = set(re.findall(r"[a-zA-Z]+", " ".join([*PHRASES, *wcog_text.COURSES])))
    limits = {p.name: p.most for p in wcog_text.reasoning_template() if isinstance(p, Words)}
    for _ in range(100):
        motion = {"speed_mps": random.uniform(0, 20), "acceleration_mps2": random.uniform(-4, 2)}
        found = first_reasoning(*random_objects(random, random.integers(20)), **motion)
        for name, most in limits.items():
            text = dataclasses.asdict(found)[name]
            assert len(tokenizer.encode(" " + text).ids) < most
            assert set(re.findall(r"[a-zA-Z]+", text)) <= known
        totals = {name: 2 * safety + rate for name, (safety, rate) in scores(found).items()}
        best, driven = re.search(r"best is ([\w ]+)", found.payoff)[1], found.action.split(",")[0]
        assert totals[best] == max(totals.values())
        assert (f"chose {driven}" in found.payoff) == (totals[driven] < totals[best])
        assert with_action(vars(found), *found.action.split(", ")) == vars(found)


def test_a_game_can_be_concluded_with_another_action():
    kept = vars(first_reasoning(("car", -12, 0, 10, 0)))
    stopped = with_action(kept, "stop", "keep lane")
    assert stopped["payoff"] == kept["payoff"] + ", but the driver chose stop"
    assert (stopped["action"], stopped["responses"]) == ("stop, keep lane", "A brakes")
    free = kept | {"payoff": "Going on is safest."}
    assert with_action(free, "stop", "turn left") == free | {"action": "stop, turn left"}


def test_beyond_the_plan_the_command_chooses_among_the_lanes():
    def lane(start, bend, length_m):
        line = compose(np.array(start), coast(np.array([1, 0]), bend, np.linspace(0, length_m, 30)))
        return Lane(Area("", navsim_scenes.rectangle(-50, 50, -50, 50)), "", line[:, :2])

    forks = [lane((8.0, 0, 0), bend, 30) for bend in (0.04, 0, -0.04)]
    road = RoadMap(lanes=[lane((-20.0, 0, 0), 0, 28)], lane_connectors=forks)
    for command, side in {"left": 1, "straight": 0, "right": -1}.items():
        path, _ = intended_path(np.zeros((8, 3)), command, road, np.zeros(3))
        turn_rad = 20 * 0.04
        expected = (
            (8 + 25 * np.sin(turn_rad), side * 25 * (1 - np.cos(turn_rad))) if side else (28, 0)
        )
        assert path.at(28)[:2] == pytest.approx(expected, abs=0.1)


def test_regions_hardly_flicker_in_the_simulator():
    drive, found = open_drive("sim:1"), []
    for seen in itertools.islice(front_observations(drive), 100):
        poses, known = drive.target(seen.stamp_ns, TIMES_S)
        view = CAMERA, seen.cameras["front"].calibration, 3, drive.road(), seen.ego.pose
        found += [planning_regions(drive.agents(seen.stamp_ns), poses[known], seen.command, *view)]
    steady = [
        [r.category for r in a] == [r.category for r in b]
        and np.allclose([r.box for r in a], [r.box for r in b], atol=0.07)
        for a, b in itertools.pairwise(found)
    ]
    assert np.mean(steady) > 0.9
    assert {region.category for frame in found for region in frame} >= {CRITICAL, BOUNDARY}


def test_safety_agrees_with_the_swept_area():
    """At 10 m/s the ego covers 40 m; its body reaches 3.8 m further, and 1 m to each side."""
    shapely, random = pytest.importorskip("shapely"), np.random.default_rng(3)
    swept, path, seen = shapely.box(1.5, -1, 43.8, 1), Path(np.array([[0.0, 0], [1, 0]])), set()
    for _ in range(200):
        car = agents(("car", *random.uniform((5, -6), (40, 6))))
        car.boxes[0, 6] = random.uniform(-3, 3)
        gap_m = swept.distance(shapely.multipoints(car.corners()[0, :, :2]).convex_hull)
        (safety,) = play([Move("keep speed", "keep lane", path)], 10, 10, car, None).safety
        assert safety == pytest.approx(9 * min(gap_m / 0.6, 1), abs=0.51)
        seen.add(safety)
    assert seen > {0, 9}
