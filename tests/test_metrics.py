import numpy as np
import pytest
import shapely
from scipy import stats
from shapely import affinity

from geocog.metrics import perception
from geocog.metrics.intervals import Mean, interval
from geocog.metrics.nuscenes_planning import PROTOCOLS, Sample
from geocog.scene.plan import Agents

STRAIGHT = np.outer(np.arange(1, 7), [4.0, 0, 0])
LIDAR, DRIVEN = np.array([0.95, 0]), STRAIGHT[:, :2]


def agents(places, category="vehicle.car", ids=None, scores=None):
    boxes = np.reshape([[x, y, 0, 4, 2, 2, heading] for x, y, heading in places], (-1, 7))
    count = len(boxes)
    names = tuple(ids or map(str, range(count)))
    return Agents(
        names, (category,) * count, boxes, np.zeros((count, 2)), np.array(scores or [1] * count)
    )


def test_each_protocol_sums_up_errors_and_collisions_its_own_way():
    plan = STRAIGHT + np.outer(np.arange(1, 7), [0, 2, 0])
    there, gone = agents([(13, 6, 0)]), agents([])
    scores = Sample(LIDAR, DRIVEN, there, [gone, gone, there, gone, gone, gone]).score(plan)
    assert scores["uniad/l2_m"] == [4, 8, 12]
    assert (
        scores["st-p3/l2_m"] == scores["bev-planner/l2_m"] == scores["omnidrive/l2_m"] == [3, 5, 7]
    )
    assert scores["uniad/collision_pct"] == [0, 0, 0]
    assert scores["st-p3/collision_pct"] == pytest.approx([0, 25, 100 / 6])
    assert scores["bev-planner/collision_pct"] == scores["omnidrive/collision_pct"] == [0, 100, 100]


@pytest.mark.parametrize(
    ("category", "known", "counted"),
    [
        ("vehicle.car", True, set(PROTOCOLS)),
        ("vehicle.car", False, {"uniad", "bev-planner"}),
        ("human.pedestrian.adult", True, {"st-p3"}),
        ("movable_object.barrier", True, set()),
    ],
)
def test_each_protocol_has_its_own_obstacles(category, known, counted):
    thing = agents([(25, 9, 0)], category)
    scores = Sample(LIDAR, DRIVEN, thing if known else agents([]), [thing] * 6).score(
        STRAIGHT + np.array([0, 9, 0])
    )
    assert {name for name in PROTOCOLS if scores[f"{name}/collision_pct"][2]} == counted


def test_a_collision_of_the_driven_path_is_excused_and_only_uniad_counts_short_futures():
    thing = agents([(9, 0, 0)])
    assert (
        Sample(LIDAR, DRIVEN, thing, [thing] * 6).score(STRAIGHT)["omnidrive/collision_pct"]
        == [0] * 3
    )
    short = Sample(LIDAR, DRIVEN[:2], thing, [thing] * 2).score(STRAIGHT + np.array([0, 1, 0]))
    assert short == {"uniad/l2_m": [1, 0, 0], "uniad/collision_pct": [0, 0, 0]}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rasters_agree_with_exact_polygons_to_within_their_cells(protocol):
    generator, fine = np.random.default_rng(0), protocol in ("bev-planner", "omnidrive")
    outcomes = set()
    for _ in range(60):
        heading = generator.uniform(-1, 1)
        end = 20 * np.array([np.cos(heading), np.sin(heading)])
        plan = np.column_stack([np.outer(np.arange(1, 7) / 6, end), np.zeros(6)])
        place = (*(end + generator.uniform(-5, 6, 2)), generator.uniform(-3, 3))
        thing, empty = agents([place]), agents([])
        sample = Sample(LIDAR, -DRIVEN, thing, [empty] * 5 + [thing])
        hit = sample.score(plan)[f"{protocol}/collision_pct"][2] > 0
        ahead = 1.485793 if fine else 0.5 + LIDAR[0]
        ego = shapely.box(ahead - 2.042, -0.925, ahead + 2.042, 0.925)
        ego = affinity.translate(affinity.rotate(ego, heading * fine, (0, 0), True), *end)
        other = affinity.translate(
            affinity.rotate(shapely.box(-2, -1, 2, 1), place[2], (0, 0), True), *place[:2]
        )
        slack_m = 0.25 if fine else 1.1
        assert (
            ego.distance(other) < slack_m if hit else not ego.buffer(-slack_m / 2).intersects(other)
        )
        outcomes.add(hit)
    assert outcomes == {True, False}


def test_grounding_iou_agrees_with_shapely():
    generator = np.random.default_rng(0)
    found, truth = (np.sort(generator.random((n, 2, 2)), axis=1).reshape(n, 4) for n in (3, 2))
    iou = np.array(
        [
            [(a & b).area / (a | b).area for b in shapely.box(*truth.T)]
            for a in shapely.box(*found.T)
        ]
    )
    assert perception.grounding_iou(found, truth) == pytest.approx(
        (iou.max(0).mean() + iou.max(1).mean()) / 2
    )
    assert perception.grounding_iou(found, found) == pytest.approx(1)
    assert perception.grounding_iou(found[:0], truth) == 0


def test_the_surest_detection_takes_a_label_of_its_class():
    found = agents([(0.2, 0, 0), (1.5, 0, 0), (9, 0, 0)], "car", scores=[0.5, 0.9, 0.7])
    taken = perception.match(found, np.array([[0, 0], [9, 0]]), ["car", "bus"])
    assert taken.tolist() == [[0, 0, -1, -1], [-1, -1, 0, 0], [-1] * 4]


def test_average_precision_leaves_out_the_lowest_tenth():
    scores, right = np.linspace(1, 0, 50), np.ones(50, bool)
    assert perception.average_precision(scores, right, 50) == pytest.approx(1)
    assert perception.average_precision(scores, right, 100) == pytest.approx(40 / 90)
    assert perception.average_precision(scores, np.arange(50) % 2 == 1, 25) == pytest.approx(
        4 / 9, abs=0.03
    )


def test_forecast_errors_use_the_labels_that_there_are():
    truth = np.zeros((3, 2, 3))
    truth[1, 1] = truth[2] = np.nan
    ade, fde = perception.forecast_errors(np.tile([[3.0, 4, 9], [0, 1, 9]], (3, 1, 1)), truth)
    np.testing.assert_array_equal([ade, fde], [[3, 5], [1, np.nan]])


@pytest.mark.parametrize(
    ("category", "expected"),
    [
        ("vehicle.bus.rigid", "bus"),
        ("vehicle.motorcycle", "bicycle"),
        ("static_object.bicycle_rack", "obstacle"),
        ("human.pedestrian.construction_worker", "pedestrian"),
        ("vehicle.construction", "truck"),
        ("vehicle", "car"),
        ("traffic_cone", "obstacle"),
    ],
)
def test_datasets_categories_map_to_perceptions(category, expected):
    assert perception.coarse(category) == expected


def test_intervals_are_scipys_and_differences_are_paired():
    values, ours, theirs = np.random.default_rng(0).normal(size=200), Mean(), Mean()
    for group, value in enumerate(values):
        ours.add(str(group), [value, None, value])
        theirs.add(str(group), [value - 1])
    expected = stats.bootstrap(
        (values,), np.mean, method="percentile", random_state=0
    ).confidence_interval
    assert interval(ours.groups) == pytest.approx(tuple(expected), abs=0.02)
    assert interval(ours.groups, theirs.groups) == pytest.approx([1, 1])
    assert ours.by_column == pytest.approx([values.mean(), None, values.mean()])
