"""The program: it prepares its process, and then runs the command that was asked for."""

import gc
import logging
import os
import sys

from nlmeval.base.blas import ONE_THREAD
from nlmeval.cli import startup
from nlmeval.cli.generated_code import compiled_once
from nlmeval.cli.interrupts import end_soon_after_ctrl_c
from nlmeval.cli.source_finder import SourceFinder

_SCORING = {"score-frozen", "compare", "recalibrate", "refit", "evaluate", "monitor", "run"}
_SOLVING = {*_SCORING, "predict", "simulate"}


def main() -> None:
    """The `nlmeval` program."""
    sys.meta_path.insert(0, SourceFinder())
    os.environ.update(ONE_THREAD)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # looking for them reads a file of every installed package
    logging.getLogger("distributed.client").disabled = True  # we report a cluster's faults ourselves, in a sentence
    end_soon_after_ctrl_c()
    startup.keep_freed_memory()
    asked = "" if "--help" in sys.argv else "".join(sys.argv[1:2])
    if asked in _SOLVING:
        startup.prepare_for_the_engine()
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    sys.setswitchinterval(0.0002)  # a thread that leaves a kernel would otherwise wait 5 ms for the interpreter
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with startup.without_teardown(), compiled_once():
        from nlmeval.cli.application import application

        if asked in _SCORING:
            startup.load_special_functions()
        application(*sys.argv[1:2])()
