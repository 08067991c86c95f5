"""Ends a process that hangs, with its stack traces, so that its launch starts it afresh."""

import faulthandler


def expect_within(timeout_s: float) -> None:
    """The next call, or `relax`. Its thread needs no GIL, so a stuck extension cannot stop it."""
    faulthandler.dump_traceback_later(timeout_s, exit=True)


def relax() -> None:
    faulthandler.cancel_dump_traceback_later()
