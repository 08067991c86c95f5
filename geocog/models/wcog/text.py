"""WCog-VLA's words: its instruction, and Game-CoT."""

from geocog.models.template import Choice, Part, Template, Text, Values, Words
from geocog.scene.plan import Reasoning

INSTRUCTION = (
    "You drive the vehicle that took these images. Its status and the road users around it "
    "follow them. Weigh how they would respond to each of your actions, and plan the trajectory."
)
SPEEDS = ("keep speed", "accelerate", "slow down", "stop")
COURSES = ("keep lane", "turn left", "turn right", "change left", "change right")

# Name, heading and the most tokens.
_STEPS = (
    ("scene", "Scene:", 48),
    ("critical_objects", "Critical objects:", 64),
    ("game", "Game:", 128),
    ("payoff", "Payoff:", 96),
)
PHRASES = (*(heading for _, heading, _ in _STEPS), *(f" {a} {a}" for a in SPEEDS + COURSES))


def _line(name: str, heading: str, most: int) -> list[Part]:
    return [Text(text=heading), Words(name=name, until="\n", most=most)]


def reasoning_template() -> Template:
    return (
        *(part for step in _STEPS for part in _line(*step)),
        Text(text="Action: "),
        Choice(name="speed", options=SPEEDS),
        Text(text=", "),
        Choice(name="course", options=COURSES),
        *_line("responses", "\nResponses:", 48),
    )


def reasoning_of(stamp_ns: int, values: Values) -> Reasoning:
    lines = {name: values[name].strip() for name in (*(step[0] for step in _STEPS), "responses")}
    return Reasoning(stamp_ns, action=f"{values['speed']}, {values['course']}", **lines)
