"""WCog-VLA's first stage: detection by Hungarian matching, and tracks from frame to frame."""

import math
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.wcog.config import BOX_CODE
from geocog.planners.tracking import Tracker
from geocog.scene.ego import EgoState
from geocog.scene.poses import SECOND_NS, compose, relative
from geocog_training.data.batches import Batch
from geocog_training.tasks.base import PATCHES, Feature, Metrics, Task, mean_where, only_where

_ALPHA, _GAMMA = 0.25, 2.0
_CLASS_WEIGHT, _BOX_WEIGHT = 2.0, 0.25
_CODE_WEIGHTS = (1.0,) * 8 + (0.2,) * 2
_MATCH_M = 2.0
# As in MOTR, tracks are lost and false ones kept, so that the network learns to mend both.
_LOST, _FALSE, _DRIFT_M = 0.15, 0.3, 0.5
PRIOR_LOGIT = -math.log(99)


def _focal(logits: Tensor, wanted: Tensor) -> Tensor:
    error = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (
        (wanted * _ALPHA + (1 - wanted) * (1 - _ALPHA))
        * (logits.sigmoid() - wanted).abs() ** _GAMMA
        * error
    )


def _assign(logits: Any, codes: Any, record: Any, owners: Any) -> Any:
    """The label of each query, or -1. `owners` are the ids that the last, carried ones follow."""
    new, labels = len(logits) - len(owners), np.flatnonzero(record["categories"] >= 0)
    taken = np.full(len(logits), -1)
    carried, kept = np.nonzero(owners[:, None] == record["ids"][labels])
    taken[new + carried] = kept
    free = np.setdiff1d(labels, kept)
    chance = 1 / (1 + np.exp(-logits[:new, record["categories"][free]]))
    apart_m = np.abs(codes[:new, None, :2] - record["codes"][free, :2]).sum(axis=2)
    queries, chosen = linear_sum_assignment(
        np.nan_to_num(_BOX_WEIGHT * apart_m - _CLASS_WEIGHT * chance)
    )
    taken[queries] = free[chosen]
    return taken


def _empty_memory(model: Any, batch: Batch, count: int) -> list[Tensor]:
    config = model.config.perception
    shapes = (
        (config.cells, config.cells, config.width),
        (4,),
        (config.tracks, config.width),
        (config.tracks, 2),
    )
    zeros = [torch.zeros(count, *shape, device=batch.device) for shape in shapes]
    return [*zeros, torch.zeros(count, dtype=torch.int64, device=batch.device)]


def _look(
    model: Any, batch: Batch, memory: list[Tensor], rows: slice = slice(None)
) -> tuple[Tensor, ...]:
    """The BEV map, and each query's state, class logits and box code."""
    views = model.neck(PATCHES(model, batch)[rows])
    bev = model.bev(views, batch.put(batch.records["projections"][rows]), *memory[:2])
    return bev, *(part.float() for part in model.tracker(bev, *memory[2:]))


def _percepts(model: Any, batch: Batch) -> Tensor:
    """`[batch, agents, 1 + BOX_CODE + width]`: whether each of the nearest is there, its box and
    its query, by the planner's own tracker. A scene that is read in order shares its memory.
    """
    config, found = model.config, []
    for index, (item, record) in enumerate(zip(batch.items, batch.records, strict=True)):
        if not index or batch.items[index - 1][1:3] != (item.shard, item.row - 1) or item.seed:
            tracker, memory = Tracker(config.perception), _empty_memory(model, batch, 1)
        recall = tracker.recall(ego := EgoState(int(record["stamp_ns"]), *record["ego"].tolist()))
        memory[1][0], memory[4][0] = batch.put(recall.motion), len(recall.places_m)
        memory[3][0, : len(recall.places_m)] = batch.put(recall.places_m)
        bev, queries, logits, codes = _look(model, batch, memory, slice(index, index + 1))
        scores = logits[0].sigmoid() * (item.kind != "vqa")
        update = tracker.update(ego, scores.detach().cpu().numpy(), codes[0].detach().cpu().numpy())
        if update.carried is not None and not item.seed:
            memory[0], memory[2][0, : len(update.carried)] = bev, queries[0, update.carried]
        rows = update.rows[: config.agent_slot.count]
        nearest = functional.pad(
            torch.cat([codes[0, rows].detach(), queries[0, rows]], dim=1), (1, 0), value=1
        )
        found.append(functional.pad(nearest, (0, 0, 0, config.agent_slot.count - len(rows))))
    return torch.stack(found)


PERCEPTS = Feature("percepts", ("vision", "perception"), (PATCHES,), _percepts)


def split_percepts(percepts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Which agents are there, their box codes and their queries."""
    return percepts[..., 0] > 0, percepts[..., 1 : 1 + BOX_CODE], percepts[..., 1 + BOX_CODE :]


def matched_labels(batch: Batch, live: Tensor, codes: Tensor) -> tuple[Any, Any]:
    """The labelled box code and future of each perceived agent, or NaN if none is near it."""
    records, places_m = batch.records, codes[..., :2].detach().cpu().numpy()
    gaps_m = np.linalg.norm(places_m[:, :, None] - records["codes"][:, None, :, :2], axis=3)
    gaps_m[np.broadcast_to(records["categories"][:, None] < 0, gaps_m.shape)] = np.inf
    nearest = np.arange(len(batch))[:, None], gaps_m.argmin(axis=2)
    unmatched = ~(live.cpu().numpy() & (gaps_m.min(axis=2) < 1.5 * _MATCH_M))
    boxes, futures = records["codes"][nearest], records["futures"][nearest]
    boxes[unmatched], futures[unmatched] = np.nan, np.nan
    return boxes, futures


class Detection(nn.Module):
    """The loss. A head of its own marks the map's occupied cells, which speeds up the start."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.occupied = nn.Linear(model.config.perception.width, 1)
        nn.init.constant_(self.occupied.bias, PRIOR_LOGIT)

    @torch.no_grad()
    def _remember(self, model: Any, batch: Batch) -> tuple[list[Tensor], Any]:
        """What the earlier frames leave behind, and the identity that each query follows."""
        memory, most = _empty_memory(model, batch, len(batch)), model.config.perception.tracks
        owners = np.full((len(batch), most), -1)
        if not batch.earlier:
            return memory, owners
        memory[0], queries, *answer = _look(model, batch.earlier, memory)
        logits, codes = (part.cpu().numpy()[:, :-most] for part in answer)
        for index, random in enumerate(batch.randoms(3)):
            then, now = batch.earlier.records[index], batch.records[index]
            if not (age_s := (now["stamp_ns"] - then["stamp_ns"]) / SECOND_NS):
                continue
            taken = _assign(logits[index], codes[index], then, owners[0, :0])
            rows = np.flatnonzero((taken >= 0) & (random.random(len(taken)) > _LOST))
            false = np.where(taken < 0, logits[index].max(axis=1), -np.inf).argmax()
            rows = np.append(rows, [false] * (random.random() < _FALSE)).astype(int)[:most]
            ahead = codes[index, rows, :3].astype(float)
            ahead[:, :2] += codes[index, rows, -2:] * age_s + random.normal(
                0, _DRIFT_M, (len(rows), 2)
            )
            places = relative(now["ego"][:3], compose(then["ego"][:3], ahead))[:, :2]
            memory[1][index] = batch.put([*relative(then["ego"][:3], now["ego"][:3]), age_s])
            memory[2][index, : len(rows)], memory[4][index] = queries[index, rows], len(rows)
            memory[3][index, : len(rows)] = batch.put(places)
            owners[index, : len(rows)] = np.where(taken[rows] < 0, -1, then["ids"][taken[rows]])
        return memory, owners

    def forward(self, model: Any, batch: Batch) -> Metrics:
        config, records = model.config.perception, batch.records
        memory, owners = self._remember(model, batch)
        bev, _, logits, codes = _look(model, batch, memory)
        answers = zip(
            logits.detach().cpu().numpy(),
            codes.detach().cpu().numpy(),
            records,
            owners,
            strict=True,
        )
        taken = np.array([_assign(*answer) for answer in answers])
        labels, found = (np.arange(len(batch))[:, None], taken), batch.put(taken >= 0)
        wanted = (
            batch.put(np.eye(len(config.categories))[records["categories"][labels]]).float()
            * found[..., None]
        )
        live = (
            torch.arange(-config.queries, config.tracks, device=batch.device) < memory[4][:, None]
        )
        truth = batch.put(records["codes"][labels])
        gaps = (codes - truth.nan_to_num()).abs() * truth.isfinite() * found[..., None]
        count = found.sum(dim=1).clamp(min=1)
        named = (_focal(logits, wanted) * live[..., None]).sum(dim=(1, 2)) / count
        placed = (gaps * batch.put(_CODE_WEIGHTS, torch.float32)).sum(dim=(1, 2)) / count

        there = batch.put(records["categories"] >= 0)
        centres_m, cell_m = (
            model.bev.grid.centres * config.range_m,
            2 * config.range_m / config.cells,
        )
        apart_m = (centres_m[:, None] - batch.put(records["codes"])[:, None, :, :2]).norm(dim=3)
        heat = (torch.exp(-((apart_m / cell_m).clamp(max=5) ** 2)) * there[:, None]).amax(dim=2)
        marked = _focal(self.occupied(bev).flatten(1).float(), heat).sum(dim=1) / count
        hits = (gaps[..., :2].norm(dim=2) < _MATCH_M) & (
            logits.sigmoid().amax(dim=2) > config.birth_score
        )
        loss = _CLASS_WEIGHT * (named + marked) + _BOX_WEIGHT * placed
        return {
            "loss": loss * batch.put(batch.has("boxes")),
            "centre_m": only_where(mean_where(gaps[..., :2].norm(dim=2), found), found.any(dim=1)),
            "recall": only_where(mean_where(hits, found), found.any(dim=1)),
        }


class Perceiving(Task):
    needs = (PATCHES,)

    def __init__(self, model: Any, stage: Any) -> None:
        super().__init__(model, stage)
        self.detection, self.memory_s = Detection(model), model.config.perception.period_s

    def forward(self, batch: Batch) -> Metrics:
        return self.detection(self.model, batch)
