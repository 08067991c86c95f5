import dataclasses
import gc
import gzip
import os
import weakref
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import shapely

from geocog.bench import scorer as bench
from geocog.metrics.navsim import (
    Branch,
    ScoredScene,
    Scorer,
    epdms,
    extended_comfort,
    geometry,
    neighbour_comfort,
    one_stage,
    paths,
    simulate,
    stage_two_weights,
    tracks,
    two_stage,
)
from geocog.metrics.navsim.ego import ego_boxes
from geocog.metrics.navsim.mapindex import index_of
from geocog.metrics.navsim.route import search
from geocog.metrics.navsim.vectors import read_vectors
from geocog.scene.errors import ConfigError, DriveError, InferenceError
from geocog.scene.roadmap import Area, Block
from navsim_golden import Comparison, compare_v1, compare_v2, row
from navsim_scenes import STAMP_US, agents, cruise, rectangle, road, scene

PERFECT = dict.fromkeys(("nc", "dac", "ddc", "tlc", "ep", "ttc", "lk", "hc"), 1.0)


@pytest.fixture(scope="module")
def vectors(request):
    path = os.environ.get("GEOCOG_NAVSIM_VECTORS")
    path = path or request.getfixturevalue("data") / "navsim-vectors" / "navsim.json.gz"
    return read_vectors(Path(path))


@pytest.mark.parametrize("compare_case", [compare_v1, compare_v2])
def test_navsim_vectors_scenes(vectors, compare_case):
    assert vectors.cases
    compare = Comparison()
    for case in vectors.cases:
        compare_case(compare, case)
    assert not compare.differences, "\n".join(compare.differences[:40])


def test_navsim_vectors_two_stage(vectors):
    groups, keys = [], ("stage_one", "stage_two", "combined")
    for record in vectors.two_stage:
        sides = record["now"], record["previous"]
        for side in sides:
            weights = stage_two_weights(side["endpoint"], side["starts"])
            assert weights == pytest.approx(side["weights"], abs=1e-6)
        arrays = [[np.array(s[key]) for key in ("endpoint", "starts", "scores")] for s in sides]
        groups.append([Branch(s["score"], *rest) for s, rest in zip(sides, arrays, strict=True)])
        assert two_stage(groups[-1:]) == pytest.approx({k: record[k] for k in keys}, abs=1e-6)
    if groups:
        means = {key: np.mean([record[key] for record in vectors.two_stage]) for key in keys}
        assert two_stage(groups) == pytest.approx(means, abs=1e-6)


def test_the_bench_has_a_baseline_only_where_one_was_published(data, monkeypatch):
    monkeypatch.setattr(bench, "_SCENES", 1)
    rows = {r["name"]: r for r in bench.bench_scorer(data / "navsim-vectors" / "navsim.json.gz")}
    sparse, crowded = rows["epdms, batch 6"], rows["epdms, batch 6, 200 tracks"]
    assert list(sparse) == ["name", "backend", "ms", "baseline_ms", "speedup"]
    assert sparse["speedup"] == sparse["baseline_ms"] / sparse["ms"]
    assert crowded["baseline_ms"] is crowded["speedup"] is None


@pytest.mark.parametrize(("version", "reactive"), [(1, False), (2, False), (2, True)])
def test_a_score_does_not_depend_on_the_batch(version, reactive):
    busy = scene(objects=[("vehicle", -12, 0, 9), ("vehicle", 30, 0, 3), ("barrier", 20, 2, 0)])
    plans = np.concatenate([cruise(speed) for speed in (0, 3, 5, 8, 12)])
    together = Scorer(busy, version).score(plans, reactive=reactive)
    assert len(set(together.total)) > 1
    for i, plan in enumerate(plans):
        alone = Scorer(busy, version).score(plan[None], reactive=reactive)
        assert row(alone.unfiltered, 0) == row(together.unfiltered, i)
        assert alone.total[0] == together.total[i]
        assert (alone.states[0] == together.states[i]).all()
    assert Scorer(busy, version).score(plans[:0], reactive=reactive).total.shape == (0,)


def test_a_plan_may_have_any_step():
    coarse, fine = simulate(scene(), cruise()), simulate(scene(), cruise(step_s=0.1), step_s=0.1)
    assert coarse[0, -1, :4] == pytest.approx([32, 0, 0, 8], abs=1e-3)
    assert fine == pytest.approx(coarse, abs=1e-3)


def test_a_hole_is_not_road():
    beside, across = rectangle(10, 20, 1.3, 1.8), rectangle(10, 20, 0.8, 1.8)
    for hole, dac in (beside, 1), (across, 0):
        assert Scorer(scene(road(holes=(hole,))), 1).score(cruise()).parts["dac"] == [dac]


def test_the_human_filter_needs_a_human():
    objects = [("pedestrian", 20, 0, 0)]
    synthetic = Scorer(scene(objects=objects), 2).score(cruise())
    recorded = Scorer(scene(objects=objects, human=cruise()[0]), 2).score(cruise())
    assert (synthetic.parts["nc"], synthetic.total) == ([0], [0])
    assert (recorded.unfiltered["nc"], recorded.parts["nc"]) == ([0], [1])


def test_a_route_is_cut_before_it_crosses_itself():
    plain = road(4, 40)
    first, second, third = plain.roadblock_connectors
    route = ["b0", "c0", "b1", "c1", "b2", "c2", "b3"]
    for overlap_m, kept in (0.2, route), (0.3, route[:5]):
        crossing = Block(Area("c2", rectangle(10, 20 + overlap_m)), third.joins)
        looped = dataclasses.replace(plain, roadblock_connectors=[first, second, crossing])
        assert Scorer(scene(looped, route), 2).route == kept


def test_an_ego_beside_the_road_starts_from_the_nearest_block():
    scorer = Scorer(scene(road(3, 40), ["b2"], y=12.0), 1)
    assert scorer.route == ["c0", "b1", "c1", "b2"]
    assert scorer.reference.poses[0] == pytest.approx([20, 0, 0], abs=1e-4)
    assert scorer.score(cruise()).parts["dac"] == [0]


def test_the_centerline_ends_after_thirty_blocks():
    route = [f"{kind}{i}" for i in range(20) for kind in "bc"][:-1]
    scorer = Scorer(scene(road(20, 40), route), 1)
    assert scorer.route == route
    assert scorer.course.centerline[-1, 0] == -20 + 15 * 50


def test_the_route_search_answers_as_a_queue_without_a_visited_set():
    def queued(links, goals, max_blocks):
        queue, parents = deque([(0, 1)]), {}
        while queue and queue[0][1] <= max_blocks:
            block, depth = queue.popleft()
            if block in goals:
                path = [block]
                for level in range(depth, 1, -1):
                    path.append(parents[path[-1], level])
                return path[::-1]
            for child in links[block]:
                queue.append((child, depth + 1))
                parents[child, depth + 1] = block
        return []

    random = np.random.default_rng(0)
    for _ in range(500):
        links = {i: random.permutation(25)[: random.integers(1, 4)].tolist() for i in range(25)}
        assert search(links, 0, [23, 24], 6) == queued(links, [23, 24], 6)
    assert search({0: [0, 1], 1: [0, 1]}, 0, [2], 30) == []


def test_the_forecast_keeps_the_nearest_of_each_kind():
    caps = {"barrier": 50, "vehicle": 50, "pedestrian": 25, "bicycle": 10}
    objects = [(category, 0, y, 1) for y in range(70, 10, -1) for category in caps]
    kept = tracks.forecast(tracks.annotated([agents(objects)]), ego_boxes(np.zeros(3)))
    assert kept.boxes[:, 0, 1].tolist() == [y for n in caps.values() for y in range(11, 11 + n)]
    assert kept.boxes[:, -1, 0].tolist() == [0] * 50 + [5] * 85


def test_an_unknown_velocity_does_not_spoil_a_score():
    frame = dataclasses.replace(
        agents([("vehicle", 25, 0, 0)]), velocities_mps=np.full((1, 2), np.nan)
    )
    scorer = Scorer(scene(agents=[frame] * 9), 2)
    assert scorer.reference.poses[-1, 0] < 20
    assert scorer.score(cruise()).parts["nc"] == [0]
    assert scorer.score(cruise(2), reactive=True).parts["nc"] == [1]


def test_the_kernels_agree_with_shapely():
    random = np.random.default_rng(0)
    shell = [(-8, -8), (8, -8), (8, 8), (0, 4), (-8, 8)]
    polygon = shapely.Polygon(shell, [rectangle(-5, 5, -6, 2)])
    shapes = geometry.pack(np.array([shapely.box(20, 20, 21, 21), polygon]))
    boxes = random.uniform((-12, -12, -4, 0.2, 0.2), (12, 12, 4, 6, 3), (1000, 5))
    outlines, tuples = geometry.box_polygons(boxes), [tuple(box) for box in boxes]
    distances_m = [geometry.box_distance(box, shapes, 1, np.inf) for box in tuples]
    assert distances_m == pytest.approx(shapely.distance(outlines, polygon), abs=1e-12)
    touches = [geometry.box_distance(box, shapes, 1, 0.0) == 0 for box in tuples]
    assert touches == shapely.intersects(outlines, polygon).tolist()
    touches = [geometry.boxes_touch(a, b) for a in tuples[:20] for b in tuples]
    assert touches == shapely.intersects(outlines[:20, None].copy(), outlines).ravel().tolist()
    # Whole numbers put many points on the boundary.
    grid = np.mgrid[-9:10, -9:10].reshape(2, -1).T.astype(float)
    inside = [geometry.contains(shapes, 1, x, y) for x, y in grid]
    assert inside == shapely.contains_xy(polygon, grid).tolist()
    line = shapely.LineString(walk := random.normal(size=(200, 2)).cumsum(axis=0))
    points = boxes[:, :2].copy()
    arcs_m, gaps_m = paths.project(paths.path_through(paths.vertex_poses(walk)), points)
    assert arcs_m == pytest.approx(line.project(shapely.points(points)))
    assert gaps_m == pytest.approx(line.distance(shapely.points(points)))


def test_a_map_is_indexed_once_and_not_kept_alive():
    city = road(500, 40)
    scorer, index = Scorer(scene(city), 2), weakref.ref(index_of(city))
    assert index_of(city) is index()
    assert scorer.course.surroundings.ids == Scorer(scene(road(3, 40)), 2).course.surroundings.ids
    del city, scorer
    gc.collect()
    assert index() is None


def test_one_stage_compares_only_neighbours_in_a_log():
    steady, braking = simulate(scene(), np.concatenate([cruise(), cruise(0)]))
    places = [
        ("a", 1.0, braking),
        ("b", 2.4, steady),
        ("a", 0, steady),
        ("a", 2.0, steady),
        ("a", 0.5, steady),
    ]
    parts = PERFECT | {"lk": 0.0}
    scenes = [ScoredScene(log, int(STAMP_US + s * 1e6), parts, run) for log, s, run in places]
    assert neighbour_comfort(scenes) == [0, None, None, None, 1]
    mean = (12 / 16 + 3 * 12 / 14 + 14 / 16) / 5
    assert one_stage(scenes) == pytest.approx({"epdms": mean, "ec": 0.5})
    assert one_stage(scenes[:1]) == {"epdms": epdms(parts, None), "ec": None}


def test_far_or_unknown_starts_weigh_the_same():
    starts = np.array([[10.0, 0], [20, 0]])
    for endpoint in np.zeros(2), np.full(2, np.nan):
        assert stage_two_weights(endpoint, starts).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("changes", "version", "cause"),
    [
        ({"route": []}, 1, "empty route"),
        ({"route": ["b0", "b7"]}, 2, r"map lacks \(b7\)"),
        ({"road_map": dataclasses.replace(road(), lanes=())}, 1, "no lane"),
        ({"agents": [agents([])] * 10}, 1, "agents for 11 frames"),
        ({"agents": [agents([])] * 8}, 2, "agents for 9 frames"),
        ({"red_lights": [frozenset()]}, 2, "lights for 9 frames"),
        ({"objects": [("horse", 9, 9, 0)]}, 2, "no category horse"),
        ({"objects": [("vehicle", np.nan, 9, 0)]}, 2, "box holds NaN"),
        ({"stamps_us": [STAMP_US] * 4}, 2, "do not increase"),
        ({"stamps_us": [STAMP_US]}, 2, "for each frame"),
        ({"speed_mps": np.nan}, 1, "motion holds NaN"),
    ],
)
def test_a_scene_that_cannot_be_scored_says_why(changes, version, cause):
    with pytest.raises(DriveError, match=cause):
        Scorer(scene(**changes), version)


def test_bad_requests_are_refused(tmp_path):
    scorer = Scorer(scene(), 1)
    with pytest.raises(InferenceError, match="NaN"):
        scorer.score(cruise(np.nan))
    with pytest.raises(ValueError, match="batch, n, 3"):
        scorer.score(cruise()[0])
    with pytest.raises(ValueError, match="step_s"):
        scorer.score(cruise(), step_s=0)
    with pytest.raises(ConfigError, match="version 2"):
        scorer.score(cruise(), reactive=True)
    with pytest.raises(ConfigError, match="no NAVSIM version 3"):
        Scorer(scene(), 3)
    with pytest.raises(DriveError, match="apart"):
        extended_comfort(*simulate(scene(), cruise())[[0, 0]], gap_s=1.0)
    for aggregate in one_stage, two_stage:
        with pytest.raises(DriveError, match="to average"):
            aggregate([])
    for content, cause in (b"{}", "cannot read"), (gzip.compress(b"{}"), "not in the format"):
        (path := tmp_path / "vectors.json.gz").write_bytes(content)
        with pytest.raises(DriveError, match=cause):
            read_vectors(path)
