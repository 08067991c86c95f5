"""A replay in one call, with its rows."""

from geocog.logs.sources import open_source
from geocog.replay.rows import FRAMES, read_rows
from geocog.replay.run import contender, replay


def replayed(path, bundle, out, *how, selection=None, workers=1, **named):
    source = open_source(path, selection)
    report = replay(source, contender(source, bundle, *how, **named), out, workers=workers)
    return report | {"frames": list(read_rows(out / FRAMES))}
