"""A model's templates compiled against its tokenizer, for training and planning alike."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from geocog.models.config import BackboneConfig
from geocog.models.grammar import Grammar
from geocog.models.motion import motion
from geocog.models.status import status_values
from geocog.models.template import Template, slots
from geocog.models.tokenizer import Codec, Positions
from geocog.scene.ego import Direction
from geocog.scene.observation import Observation
from geocog.scene.poses import Floats


class Language:
    """A prompt and its answers, which fit in `capacity` tokens together.

    `choices` are the tokens whose logits a pass returns, in that order. `open` tells whether an
    answer holds free text.
    """

    def __init__(
        self,
        backbone: BackboneConfig,
        tokenizer: Tokenizer,
        history_s: Sequence[float],
        prompt: Template,
        *answers: Template,
    ) -> None:
        self._history_s, self._prompt = history_s, prompt
        self.codec = Codec(tokenizer, backbone.vocabulary)
        features = [slot for template in (prompt, *answers) for slot in slots(template)]
        self.positions = Positions(features, backbone.vocabulary, backbone.multimodal_positions)
        self.answers = [Grammar(answer, self.codec) for answer in answers]
        self.open = any(answer.open for answer in self.answers)
        self.choices = np.array(sorted(set().union(*(a.choices for a in self.answers))), np.int64)
        self.longest_prompt = Grammar(prompt, self.codec).longest
        self.capacity = self.longest_prompt + sum(answer.longest for answer in self.answers)

    def prompt(self, observation: Observation) -> list[int]:
        return self.prompt_of(motion(observation, self._history_s), observation.command)

    def prompt_of(self, moving: Floats, command: Direction) -> list[int]:
        return self.codec.encode(self._prompt, status_values(moving, command))
