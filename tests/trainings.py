"""Small runs of the shipped recipes."""

import json

import torch

from geocog.runtime.bundle import Bundle
from geocog_training.recipe import load_recipe
from geocog_training.tasks.base import parts
from geocog_training.train import train

SCENES = "data=[{path: 'sim:0:8', driver: disturbed, every_s: 1.5}]"


def settings(*stages):
    quick = {"batch": 16, "optimiser": "muon", "learning_rate": 4e-3}
    return [SCENES, "validation=0.25", f"stages={json.dumps([quick | stage for stage in stages])}"]


def trained(name, out, *given):
    return train(load_recipe(name, given), out)


def stage_models(out):
    folders = sorted(out.with_name(f"{out.name}.run").glob("*/bundle"))
    return [Bundle.open(folder).load_model() for folder in folders]


def weights(modules):
    return torch.cat([weight.detach().flatten() for m in modules for weight in m.parameters()])


def changed(before, after):
    """The names of the parts that differ at all."""
    old, new = parts(before), parts(after)
    assert sum(len(weights(part)) for part in old.values()) == len(weights([before]))
    return {name for name in old if not torch.equal(weights(old[name]), weights(new[name]))}
