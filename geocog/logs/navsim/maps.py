"""nuPlan's maps, read from their GeoPackage files."""

import contextlib
import functools
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from geocog.scene.errors import DriveError
from geocog.scene.roadmap import Area, Block, Lane, RoadMap

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_CONNECTOR_POLYGONS = "gen_lane_connectors_scaled_width_polygons"


def find_map(root: Path, location: str) -> Path:
    location = "us-nv-las-vegas-strip" if location == "las_vegas" else location
    if not (found := sorted((root / Path(location).name).glob("*/map.gpkg"))):
        raise DriveError(f"{root} has no map of {location}; set NUPLAN_MAPS_ROOT to nuPlan's maps")
    return found[-1]


def _id(key: float | None) -> str:
    """Foreign keys may be floats."""
    return "" if key is None else str(int(key))


def _layer(database: sqlite3.Connection, name: str, *columns: str) -> list[tuple[Any, ...]]:
    """Rows in table order: the id, the shape in the map's own projection, then `columns`."""
    column, authority, code = database.execute(
        "SELECT column_name, organization, organization_coordsys_id FROM gpkg_geometry_columns "
        "JOIN gpkg_spatial_ref_sys USING (srs_id) WHERE table_name = ?",
        [name],
    ).fetchone()
    (target,) = database.execute(
        "SELECT value FROM meta WHERE key = 'projectedCoordSystem'"
    ).fetchone()
    project = pyproj.Transformer.from_crs(f"{authority}:{code}", target, always_xy=True).transform
    selected = ", ".join(["fid", '"{}"'.format(column.replace('"', '""')), *columns])
    rows = database.execute(f"SELECT {selected} FROM {name} ORDER BY fid").fetchall()
    shapes = shapely.from_wkb([row[1][8 + _ENVELOPE_BYTES[row[1][3] >> 1 & 7] :] for row in rows])
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(project(*xy.T)))
    return [(_id(row[0]), shape, *row[2:]) for row, shape in zip(rows, shapes, strict=True)]


def _area(name: str, shape: Any) -> Area:
    polygon = max(shapely.get_parts(shape), key=shapely.area)
    outer, *holes = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(polygon))
    return Area(name, outer, tuple(holes))


def _road_map(database: sqlite3.Connection) -> RoadMap:
    layer = functools.partial(_layer, database)
    # Reversed, so that the first match wins.
    paths = layer("baseline_paths", "lane_fid", "lane_connector_fid")[::-1]
    of_lanes, of_connectors = (
        {_id(row[column]): shapely.get_coordinates(row[1]) for row in paths} for column in (2, 3)
    )
    outlines = {
        _id(key): shape for _, shape, key in layer(_CONNECTOR_POLYGONS, "lane_connector_fid")[::-1]
    }
    blocks = layer("lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid")
    lanes = layer("lanes_polygons", "lane_group_fid", "speed_limit_mps")
    links = ("lane_group_connector_fid", "speed_limit_mps", "exit_lane_fid", "entry_lane_fid")
    return RoadMap(
        [Block(_area(*row)) for row in layer("lane_groups_polygons")],
        [Block(_area(name, shape), (_id(a), _id(b))) for name, shape, a, b in blocks],
        [
            Lane(_area(name, shape), _id(block), of_lanes[name], limit)
            for name, shape, block, limit in lanes
        ],
        [
            Lane(
                _area(name, outlines[name]),
                _id(block),
                of_connectors[name],
                limit,
                (_id(a), _id(b)),
            )
            for name, _, block, limit, a, b in layer("lane_connectors", *links)
        ],
        [_area(*row) for row in layer("intersections")],
        [_area(*row) for row in layer("carpark_areas")],
    )


@functools.lru_cache(4)
def read_map(path: Path) -> RoadMap:
    faults = (
        sqlite3.Error,
        shapely.errors.ShapelyError,
        pyproj.exceptions.ProjError,
        LookupError,
        TypeError,
    )
    try:
        uri = f"{path.resolve().as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            return _road_map(database)
    except faults as error:
        raise DriveError(f"{path} is not a whole nuPlan map: {error!r}") from None
