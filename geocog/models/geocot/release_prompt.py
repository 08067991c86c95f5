"""Reads the released GeoCoTDrive's prompt from a copy of its code, without running any of it."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from geocog.models.status import AXES
from geocog.models.template import Choice, Number, Part, Text
from geocog.scene.ego import DIRECTIONS
from geocog.scene.errors import ConfigError

AGENT = "qwen_geocot_agent_scheduler_fix.py"
HISTORY_S = (-1.5, -1.0, -0.5, 0.0)

_MOST_PARTS = 1000


def loose_number(name: str) -> Number:
    return Number(name=name, maximum=999.0, loose=True)


class _Reader:
    """Expands the agent's f-strings, with a template part for each value that they insert."""

    def __init__(self, tree: ast.AST) -> None:
        self._read = 0
        self._assigned = {
            target.id: node.value
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }

    def parts(self, node: ast.expr, bound: Mapping[str, int]) -> Iterator[Part]:
        """`bound` holds the index of the history's loop, under its name."""
        self._read += 1
        if self._read > _MOST_PARTS:
            raise ValueError("a prompt without end")
        match node:
            case ast.Constant(str(text)):
                yield Text(text=text)
            case ast.JoinedStr(values):
                for value in values:
                    yield from self.parts(value, bound)
            case ast.FormattedValue(value, -1, None):
                yield from self.parts(value, bound)
            case ast.Name(name):
                yield from self.parts(self._assigned[name], bound)
            case ast.BinOp(ast.Constant(int(last)), ast.Sub(), ast.Name(name)):
                yield Text(text=str(last - bound[name]))
            case ast.Subscript(ast.Name(), ast.Constant(str(axis))) if bound and axis in AXES:
                yield loose_number(f"past{next(iter(bound.values()))}.{axis}")
            case ast.Call(ast.Attribute(ast.Constant(str(gap)), "join"), [items]):
                yield from self._joined(gap, items)
            case _:
                yield self._status(ast.unparse(node))

    def _joined(self, gap: str, items: ast.expr) -> Iterator[Part]:
        match items:
            case ast.ListComp(line, [ast.comprehension(ast.Tuple([ast.Name(counter), _]))]):
                for index in range(len(HISTORY_S)):
                    yield Text(text=gap if index else "")
                    yield from self.parts(line, {counter: index})
            # Labels for several images, which stay empty with the one camera that it uses.
            case ast.Name(name) if name.startswith("image_prompt_lines"):
                return
            case _:
                raise ValueError(ast.unparse(items))

    def _status(self, source: str) -> Part:
        if found := re.fullmatch(
            r"format_number\(\w+\.ego_(velocity|acceleration)\[([01])\]\)", source
        ):
            return loose_number(f"{found[1]}.{AXES[int(found[2])]}")
        if source != "command_str.upper()":
            raise ValueError(source)
        words = ("unknown", *ast.literal_eval(self._assigned["navigation_commands"]))
        spellings = {str(d): word.upper() for d, word in zip(DIRECTIONS, words, strict=True)}
        return Choice(name="command", options=DIRECTIONS, spellings=spellings)


def read_prompt(release: Path) -> tuple[list[Part], list[Part]]:
    """The system message and the question. `release` is the agent's file, or a folder above it."""
    path = release if release.is_file() else next(release.rglob(AGENT), None)
    if path is None:
        raise ConfigError(f"{release} holds no {AGENT}; give a copy of the GeoCoTDrive repository")
    try:
        reader = _Reader(ast.parse(path.read_bytes()))
        system, question = (
            list(reader.parts(ast.Name(n), {})) for n in ("system_message", "question")
        )
    except (SyntaxError, ValueError, KeyError, RecursionError) as error:
        raise ConfigError(f"{path} builds its prompt in a way that is not known: {error}") from None
    return system, question
