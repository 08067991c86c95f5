"""NAVSIM's PDM score (v1) and extended PDM score (v2)."""

from geocog.metrics.navsim.aggregation import (
    Branch,
    ScoredScene,
    neighbour_comfort,
    one_stage,
    stage_two_weights,
    two_stage,
)
from geocog.metrics.navsim.comfort import extended_comfort
from geocog.metrics.navsim.scorer import Scorer, Scores
from geocog.metrics.navsim.simulation import simulate
from geocog.metrics.navsim.totals import epdms

__all__ = [
    "Branch",
    "ScoredScene",
    "Scorer",
    "Scores",
    "epdms",
    "extended_comfort",
    "neighbour_comfort",
    "one_stage",
    "simulate",
    "stage_two_weights",
    "two_stage",
]
