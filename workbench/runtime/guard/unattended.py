"""Keeps plots, prompts and debuggers from waiting, since nobody is there to answer them."""

import builtins
import itertools
import os
import sys
from typing import Any

from workbench.runtime.guard.patching import set_when_imported, when_imported
from workbench.runtime.guard.refusal import refuse

_MOST_PROMPTS = 100
_ESCAPE_KEY = 27


def install() -> None:
    prompts = itertools.count()

    def answer(*args: Any, **kwargs: Any) -> str:
        if next(prompts) >= _MOST_PROMPTS:
            refuse("keeps asking for input, and gets an empty line. Give the value in the script.")
        return ""

    vars(builtins).update(input=answer)
    set_when_imported("getpass", getpass=answer)
    sys.breakpointhook = _nothing
    for debugger in ("pdb", "ipdb"):
        set_when_imported(debugger, set_trace=_nothing)

    os.environ["MPLBACKEND"] = "agg"
    when_imported("matplotlib", _matplotlib)
    when_imported("matplotlib.pyplot", _pyplot)
    set_when_imported("PIL.ImageShow", show=_nothing)
    set_when_imported("plotly.io._renderers", show=_nothing)
    set_when_imported("webbrowser", open=_nothing, open_new=_nothing, open_new_tab=_nothing)
    windows = "imshow namedWindow resizeWindow moveWindow destroyWindow destroyAllWindows"
    set_when_imported("cv2", waitKey=_key, **dict.fromkeys(windows.split(), _nothing))


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _key(delay: int = 0) -> int:
    return -1 if delay > 0 else _ESCAPE_KEY


def _matplotlib(matplotlib: Any) -> None:
    matplotlib.use("agg")
    matplotlib.use = _nothing


def _pyplot(pyplot: Any) -> None:
    switch = pyplot.switch_backend
    switch("agg")
    pyplot.switch_backend = lambda name: switch("agg")
    pyplot.show = lambda *args, **kwargs: pyplot.close("all")  # as closing the windows would
    pyplot.pause = pyplot.waitforbuttonpress = _nothing
    pyplot.ginput = lambda *args, **kwargs: []
