"""Grounding and Game-CoT from a vision-language model: the questions, and valid answers to them."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic
from pydantic import Field

from geocog.models.template import Words
from geocog.models.wcog.text import reasoning_template
from geocog.scene.schema import Schema, validated
from geocog_training.labels.cameras import jpeg
from geocog_training.labels.endpoint import Endpoint
from geocog_training.labels.errors import AnswerError
from geocog_training.labels.moment import Moment
from geocog_training.labels.records import (
    CORNERS,
    ORDERED,
    Box,
    Category,
    Content,
    GameCot,
    Grounding,
    Line,
)

_SCALE = 1000
_MOST_TOKENS = 1024
# Three characters a token, so that English fits the planner's limits.
_MOST_CHARACTERS = {p.name: 3 * p.most for p in reasoning_template() if isinstance(p, Words)}
_THOUGHTS = re.compile(r"<think>.*?</think>", re.DOTALL)

_GROUNDING = """\
This is the front view of a vehicle. {status}
Mark at most {count} regions that matter most for carrying out the command. The categories:
critical-object: a road user or obstacle that the plan must react to
road-boundary: a kerb, barrier or road edge that limits the path
conflict-area: where the path may cross that of others
occluded-unknown-area: a hidden place from which something may come into the path
dense-object-area: a group of objects near the path
Answer with JSON only: {{"regions": [{{"category": "...", "box": [x1, y1, x2, y2]}}]}}
Coordinates are whole numbers from 0 (left, top) to 1000 (right, bottom)."""

_GAME = """\
This is the front view of a vehicle, the ego. {status}
Treat the scene as a Stackelberg game: the ego leads, and other road users respond.
Hint: the ego's action is "{action}". Reason towards it from the image; do not mention the hint.
Answer with one JSON object only, whose values are short strings:
"scene": the road and the traffic (at most {scene} characters)
"critical_objects": who matters, and where they are (at most {critical_objects})
"game": candidate ego actions, and how the others would respond to each (at most {game})
"payoff": the safety and efficiency of each candidate, and the choice (at most {payoff})
"responses": what the others will do, given the action (at most {responses})"""


class _Closed(Schema):
    # Servers that enforce a schema must be told that it has no other keys.
    model_config = pydantic.ConfigDict(extra="forbid")


class _Marked(_Closed):
    category: Category
    box: Annotated[tuple[Annotated[int, Field(ge=0, le=_SCALE)], ...], CORNERS, ORDERED]


@dataclass(frozen=True)
class Question:
    """It holds nothing of the drive, so any thread may ask it. `read` takes a valid answer."""

    text: str
    image: bytes
    schema: type[Schema]
    read: Callable[[Any], Content]


def _schema(name: str, **fields: Any) -> type[Schema]:
    return pydantic.create_model(name, __base__=_Closed, **fields)


def grounding(moment: Moment, count: int) -> Question:
    camera = moment.camera

    def read(answer: Any) -> Grounding:
        boxes = (
            Box(category=r.category, box=tuple(c / _SCALE for c in r.box)) for r in answer.regions
        )
        return Grounding(camera=camera, regions=tuple(boxes))

    schema = _schema("grounding", regions=(list[_Marked], Field(max_length=count)))
    text = _GROUNDING.format(status=moment.status, count=count)
    return Question(text, jpeg(moment.frame), schema, read)


def game_cot(moment: Moment) -> Question:
    action = ", ".join(moment.future.action)
    steps = {name: (Line, Field(max_length=most)) for name, most in _MOST_CHARACTERS.items()}
    return Question(
        _GAME.format(status=moment.status, action=action, **_MOST_CHARACTERS),
        jpeg(moment.frame),
        _schema("game_cot", **steps),
        lambda answer: GameCot(action=action, **answer.model_dump()),
    )


def _json_in(text: str) -> Any:
    """Models wrap their answer in fences, prose and thoughts."""
    text = _THOUGHTS.sub("", text)
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise AnswerError("the answer holds no complete JSON object") from None


def ask(endpoint: Endpoint, question: Question) -> Content:
    """After an invalid answer, the model is shown it and told what was wrong."""
    image = {"url": "data:image/jpeg;base64," + base64.b64encode(question.image).decode()}
    parts = [{"type": "image_url", "image_url": image}, {"type": "text", "text": question.text}]
    schema = {"name": question.schema.__name__, "schema": question.schema.model_json_schema()}
    options = {
        "max_tokens": _MOST_TOKENS,
        "temperature": 0.2,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    feedback: list[Any] = []
    for _ in range(endpoint.limits.retries + 1):
        text = ""
        try:
            text = endpoint.complete([{"role": "user", "content": parts}, *feedback], options)
            answer = validated(question.schema, _json_in(text), "the answer", AnswerError)
            return question.read(answer)
        except AnswerError as error:
            cause = endpoint.blanked(str(error))[:300]
        again = f"That is not valid: {cause}. Answer again, with the JSON only."
        turns = [("assistant", text.encode(errors="replace").decode()), ("user", again)]
        feedback = [{"role": role, "content": said} for role, said in turns if text.strip()]
    raise AnswerError(cause)
