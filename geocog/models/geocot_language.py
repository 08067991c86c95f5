"""A GeoCoTDrive configuration compiled against its tokenizer, for training and planning alike."""

import numpy as np
from tokenizers import Tokenizer

from geocog.models.config import GeoCotConfig
from geocog.models.geocot_text import status_values
from geocog.models.grammar import Grammar
from geocog.models.tokenizer import Codec, Positions
from geocog.scene.observation import Observation


class GeoCotLanguage:
    """`choices` are the only tokens whose logits are ever needed, in the order of the logits."""

    def __init__(self, config: GeoCotConfig, tokenizer: Tokenizer) -> None:
        backbone, slots = config.backbone, [config.image_slot, config.geometry_slot]
        self.config = config
        self.codec = Codec(tokenizer, backbone.vocabulary)
        self.positions = Positions(slots, backbone.vocabulary, backbone.multimodal_positions)
        self.grounding = Grammar(config.grounding, self.codec)
        self.trajectory = Grammar(config.trajectory, self.codec)
        self.choices = np.array(sorted(self.grounding.choices | self.trajectory.choices), np.int64)

    def prompt(self, observation: Observation) -> list[int]:
        values = status_values(observation, self.config.history_s)
        return self.codec.encode(self.config.prompt, values)

    def longest(self) -> tuple[int, int]:
        """The most tokens of a prompt, and of a prompt with its answer."""
        prompt = Grammar(self.config.prompt, self.codec).longest
        return prompt, prompt + self.grounding.longest + self.trajectory.longest
