import argparse
import contextlib
import os
import signal
import sys
from typing import Any

from geocog.cli.label_arguments import KEY_VARIABLE
from geocog.cli.options import selection
from geocog.logs.source import Source
from geocog.logs.sources import open_source
from geocog.scene.errors import ConfigError
from geocog_training.labels.converters import convert
from geocog_training.labels.endpoint import Endpoint, Limits
from geocog_training.labels.errors import LabelError
from geocog_training.labels.review import Desk, ReviewServer
from geocog_training.labels.run import Job, label_drives
from geocog_training.labels.store import Store

_MODEL_PERIOD_S = 0.5
_OF_DRIVE = ("scene", "split", "calibration", "topic")
_OF_JOB = ("kind", "period", "regions")
_OF_MODEL = ("endpoint", "model", "key_variable", "retry_failed")
_OF_LIMITS = ("concurrency", "requests_per_minute", "retries", "timeout")
# The options that each way of running takes, by the option that chooses it.
_MODES = {
    "vqa_set": ("with --from", ("vqa_set", "images")),
    "review": ("with --review", ("review", "port", *_OF_DRIVE)),
    "endpoint": ("with --endpoint", (*_OF_MODEL, *_OF_LIMITS, *_OF_JOB, *_OF_DRIVE)),
    "drive": ("by rule", (*_OF_JOB, *_OF_DRIVE)),
}


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def _check_options(arguments: argparse.Namespace) -> None:
    given = _given(**vars(arguments))
    _, allowed = next(mode for chooser, mode in _MODES.items() if chooser in given)
    for name in given:
        ways = [way for way, options in _MODES.values() if name in options]
        if ways and name not in allowed:
            flag = "--" + name.replace("_", "-")
            raise ConfigError(f"{flag} does not fit the other options; it goes {ways[0]}")


def _endpoint(arguments: argparse.Namespace) -> Endpoint:
    if not arguments.model:
        raise ConfigError("--endpoint needs --model, the name that the server knows the model by")
    # The name is not repeated: it may be the key itself, given by mistake.
    if arguments.key_variable and not os.environ.get(arguments.key_variable):
        raise ConfigError("--key-variable names no variable that is set; export the key in it")
    limits = _given(
        concurrency=arguments.concurrency,
        requests_per_minute=arguments.requests_per_minute,
        retries=arguments.retries,
        timeout_s=arguments.timeout,
    )
    variable = arguments.key_variable or KEY_VARIABLE
    return Endpoint(arguments.endpoint, arguments.model, variable, Limits(**limits))


def _label(arguments: argparse.Namespace, source: Source, store: Store) -> None:
    endpoint = None if arguments.endpoint is None else _endpoint(arguments)
    job: dict[str, Any] = {"period_s": _MODEL_PERIOD_S if endpoint else 0.0} | _given(
        kinds=list(dict.fromkeys(arguments.kind or [])),
        period_s=arguments.period,
        regions=arguments.regions,
        retry_failed=arguments.retry_failed,
    )
    names = dict.fromkeys(scene.drive for scene in source.scenes)
    # As Ctrl-C does, so that a scheduler's stop keeps the answers that are under way.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tally = label_drives(map(source.drive, names), store, Job(**job), endpoint)
    finally:
        signal.signal(signal.SIGTERM, before)
    for line in tally.lines():
        print(line)
    failed = (
        f"{len(tally.failures)} failed; the first: {tally.failures[0]}" if tally.failures else ""
    )
    if not tally.written and not tally.kept:
        raise LabelError(f"nothing was labelled: {failed or 'every frame was left out'}")
    if failed:
        print(f"geocog: {failed}", file=sys.stderr)
    print(f"labels: {store.folder}")


def _review(arguments: argparse.Namespace, source: Source, store: Store) -> None:
    # A drive bears the name that opens it or, in NAVSIM, that of its one scene.
    opens = {name: scene.drive for scene in source.scenes for name in (scene.name, scene.drive)}
    desk = Desk(store, opens, lambda name: source.drive(opens[name]))
    with ReviewServer(desk, arguments.port or 0) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"review at {server.url} (Ctrl-C ends it; each verdict is saved at once)", flush=True)
        server.serve_forever()


def run(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    if arguments.vqa_set:
        counts = convert(arguments.vqa_set, arguments.drive, arguments.out, arguments.images)
        print(f"{arguments.out}:", ", ".join(f"{count} {what}" for what, count in counts.items()))
        return
    source, store = open_source(arguments.drive, selection(arguments)), Store(arguments.out)
    (_review if arguments.review else _label)(arguments, source, store)
