"""`python -m` in a process of its own, without its ten seconds of imports."""

import multiprocessing
import os
import runpy
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["geocog.bench", "geocog.runtime.backends.onnx_compile", "geocog_training.train"]
)


def _run(arguments, environment, log):
    import torch

    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(1)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__")


def start(*arguments, log, **environment):
    """On one thread, with all its output in `log`."""
    given = [*map(str, arguments)], os.environ | environment, log
    (process := _CONTEXT.Process(target=_run, args=given)).start()
    return process


def status(process):
    process.join(600)
    return process.exitcode
