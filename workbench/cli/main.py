"""Parses arguments and prints one result. Exits 1 on a failed run or gate, 2 on bad input."""

import argparse
import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from typing import Any, NoReturn

from workbench.cli import commands, studies
from workbench.cli.lab import lab
from workbench.common.logs import debug_log
from workbench.common.masking import masked
from workbench.errors import WorkbenchError

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
TAKE_A_SCRIPT = (
    "run",
    "compare",
    "tune",
    "verify",
    "export",
    "sweep",
    "race",
    "lr",
    "scaling",
    "lab",
)


class _Parser(argparse.ArgumentParser):
    """Refuses its arguments as all other input is refused, so also as JSON."""

    def error(self, message: str) -> NoReturn:
        raise WorkbenchError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    own, for_script = _split_at_dashes(sys.argv[1:] if argv is None else argv)
    try:
        args, others = parser.parse_known_args(own)
        args.args = for_script
        if others and args.command != "lab":
            hint = ". The script's own go after --" if commands.has_script(args) else ""
            parser.error(f"unrecognized arguments: {' '.join(others)}{hint}")
        if args.command == "lab":
            names = ("module", "loop", "python", "allow_outside")
            job = {name: getattr(args, name) for name in names}
            lab(others, for_script, job)
        if args.debug_log:
            debug_log(args.debug_log)
        with _cleaning_up_when_ended():
            answer = args.handler(args)
        print(_as_json(answer.document) if args.json else answer.text, flush=True)
    except WorkbenchError as error:
        print(f"workbench: {error}", file=sys.stderr)
        if "--json" in own:
            print(_as_json({"error": str(error)}))
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # as under `| head`
        return 0
    if answer.interrupted:
        return INTERRUPTED
    return FAILED if answer.failed else 0


@contextlib.contextmanager
def _cleaning_up_when_ended() -> Iterator[None]:
    """Turn `kill` and a closed terminal into an exception, so that no file is left half done."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    with contextlib.ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            signal.signal(number, lambda received, _: sys.exit(128 + received))
            restore.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _as_json(document: Any) -> str:
    """Return the document as JSON, with its secrets masked. A patch stays exact."""
    shown = masked(document)
    if isinstance(document, dict) and "patch" in document:
        shown = {**shown, "patch": document["patch"]}
    return json.dumps(shown, indent=2)


def _split_at_dashes(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the arguments at `--`, into the command's own and those of the user's script."""
    words = list(words)
    if "--" not in words or words[0] not in TAKE_A_SCRIPT:
        return words, []
    return words[: words.index("--")], words[words.index("--") + 1 :]


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="workbench", description="Measure what makes a TensorFlow training job faster."
    )
    parser.add_argument("--version", action="version", version=metadata.version("tuning-workbench"))
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        handler: Callable[[argparse.Namespace], commands.Answer], summary: str
    ) -> argparse.ArgumentParser:
        added = choices.add_parser(
            handler.__name__, help=summary, description=summary, allow_abbrev=False
        )
        added.add_argument("--json", action="store_true", help="print one JSON document")
        added.set_defaults(handler=handler, debug_log=None)
        return added

    summary = "Open JupyterLab on the panel for a script, or else on the notebooks."
    opening = choices.add_parser(
        "lab",
        help=summary,
        description=f"{summary} Other options are passed on to JupyterLab.",
        usage="workbench lab [SCRIPT | -m MODULE] [--loop N] [--python PATH] "
        "[--allow-outside NAME]... [-- THE SCRIPT'S ARGUMENTS]",
        allow_abbrev=False,
    )
    _add_module(opening)
    opening.add_argument(
        "--loop", type=int, metavar="N", help="which of the script's training loops to work on"
    )
    opening.add_argument(
        "--python", metavar="PATH", help="another Python for the script to run under"
    )
    _add_allow_outside(opening)
    run = command(commands.run, "Measure and profile one configuration.")
    _add_script(run)
    _add_job(run)
    compare = command(commands.compare, "Measure a change of knobs, or your own edit of a script.")
    _add_script(compare)
    _add_job(compare)
    _add_knobs(compare, "--base", "a knob for both runs, unless --set changes it for the second")
    _add_against(compare)
    compare.add_argument("--seconds", type=float, help="the longest time to measure for")
    compare.add_argument(
        "--fail-if-slower",
        type=float,
        metavar="PERCENT",
        help="exit 1 if the speed is shown to have fallen by more than this",
    )
    compare.add_argument(
        "--fail-if-different",
        action="store_true",
        help="exit 1 unless the script is shown to train the same model",
    )
    _add_report(compare)
    compare.add_argument(
        "--base-model", metavar="MODEL", help="the model to compare against, if not --model"
    )
    compare.add_argument(
        "--base-dataset", metavar="FILE.py:FUNCTION", help="the pipeline to compare against"
    )
    tune = command(commands.tune, "Search for faster knobs, starting from those given by --set.")
    _add_script(tune)
    _add_job(tune)
    tune.add_argument("--seconds", type=float, default=180, help="the longest time to take")
    for flag, summary in (
        ("allow", "to try though it may change what is learned, or all"),
        ("pin", "to leave alone"),
    ):
        tune.add_argument(
            f"--{flag}", action="append", default=[], metavar="KNOB", help=f"a knob {summary}"
        )
    tune.add_argument(
        "--exact", action="store_true", help="keep only changes that leave results identical"
    )
    tune.add_argument("--export", metavar="FILE", help="write the tuned script")
    _add_handing_back(tune)
    _add_report(tune)
    verify = command(
        commands.verify, "Run a script as written and with the knobs in --set, from start to exit."
    )
    _add_script(verify)
    _add_job(verify)
    _add_studies(command)
    export = command(commands.export, "Write a training script that needs no workbench.")
    _add_script(export)
    _add_job(export)
    export.add_argument("-o", "--output", metavar="FILE")
    _add_handing_back(export)
    infer = command(commands.infer, "Measure smaller and faster variants of the model.")
    _add_job(infer)
    infer.add_argument(
        "--variant",
        action="append",
        metavar="K=V,K=V",
        help="such as quantize=int8,threads=1; or models, to compare architectures",
    )
    infer.add_argument("--batch-size", type=int, default=32, help="for measuring throughput")
    infer.add_argument(
        "--train-seconds",
        type=float,
        help="how long to train first; by default 20, or 0 for a .keras file",
    )
    infer.add_argument(
        "--save",
        metavar="NAME",
        help="save the fastest variant within 1 point of the original's accuracy",
    )

    command(commands.knobs, "List the knobs.")
    check = command(commands.check, "Decode every image of a data set, and list what is left out.")
    check.add_argument("data", metavar="DATA")
    _add_keys(check)
    profile = command(
        commands.profile, "Diagnose a trace, a log directory or an nvidia-smi CSV log."
    )
    profile.add_argument("file", metavar="FILE")
    profile.add_argument("--html", metavar="FILE", help="also write the charts to this page")
    _add_python(command(commands.doctor, "Check this machine's set-up. Changes nothing."))
    return parser


def _add_studies(command: Callable[..., argparse.ArgumentParser]) -> None:
    sweep = command(studies.sweep, "Measure one or two knobs at each of several values.")
    race = command(
        studies.race, "Time how long two sets of knobs, or two versions, take to reach a score."
    )
    lr = command(studies.lr, "Run the learning-rate range test.")
    scaling = command(
        studies.scaling,
        "Measure the speed-up from more replicas, and estimate it for larger numbers.",
    )
    for parser in (sweep, race, lr, scaling):
        _add_script(parser)
        _add_job(parser)
    sweep.add_argument(
        "--knob",
        action="append",
        required=True,
        metavar="K[=V,V]",
        help=(
            "a knob and its values (by default the usual ones); or threads, alignment or "
            "conv_alignment"
        ),
    )
    sweep.add_argument("--seconds", type=float, help="about how long to measure each value for")
    _add_knobs(race, "--base", "a knob for both runs, unless --set changes it for the second")
    _add_against(race)
    race.add_argument(
        "--accuracy",
        type=float,
        help="the accuracy to reach; by default, chosen from the training curves",
    )
    race.add_argument("--metric", help="such as loss or mae, in place of the accuracy")
    race.add_argument(
        "--seeds", type=int, metavar="N", help="how many seeds to train with; by default 3"
    )
    race.add_argument(
        "--epochs", type=int, metavar="N", help="the most epochs in a run; by default 20"
    )
    race.add_argument(
        "--seconds", type=float, help="the longest that each version trains for in a run"
    )
    race.add_argument(
        "--price-per-hour", type=float, metavar="PRICE", help="what this machine costs"
    )
    lr.add_argument("--steps", type=int, metavar="N", help="how many rates to try")
    scaling.add_argument(
        "--replicas", type=int, action="append", metavar="N", help="a number to try"
    )
    scaling.add_argument("--distribute", help="mirrored, multi_worker or parameter_server")
    scaling.add_argument(
        "--seconds", type=float, help="about how long to measure each number of replicas for"
    )
    scaling.add_argument("--gigabits", type=float, help="the network's speed; by default 10")


def _add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against", metavar="REV|FILE|FOLDER", help="the earlier version of SCRIPT, such as HEAD"
    )


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="write a report: FILE.html or FILE.md")


def _add_script(parser: argparse.ArgumentParser) -> None:
    own = parser.add_argument_group("your own script")
    own.add_argument(
        "script", nargs="?", metavar="SCRIPT", help="a .py or .ipynb file. Its arguments follow --"
    )
    _add_module(own)
    own.add_argument("--loop", type=int, metavar="N", help="the one training loop to work on")


def _add_module(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does"
    )


def _add_handing_back(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--patch", metavar="FILE", help="write the edits to SCRIPT as a diff")
    parser.add_argument("--apply", action="store_true", help="edit SCRIPT, and keep a backup")


def _add_job(parser: argparse.ArgumentParser) -> None:
    job = parser.add_argument_group("the job")
    source = job.add_mutually_exclusive_group()
    source.add_argument("--data", help="a folder, a CSV, TFRecords, tfds:NAME, sample or flowers")
    source.add_argument("--dataset", metavar="FILE.py:FUNCTION", help="your own tf.data pipeline")
    job.add_argument("--model", help="a model's name, a .keras or .h5 file, or FILE.py:FUNCTION")
    job.add_argument("--image-size", type=int, metavar="N")
    job.add_argument("--preset", help="off, keras_defaults or guide")
    job.add_argument(
        "--preprocess",
        metavar="RANGE",
        help="the pixel range that the model expects, such as 0..255, or caffe",
    )
    job.add_argument("--num-classes", type=int, metavar="N")
    job.add_argument("--loss", help="a Keras loss's name, such as mse")
    job.add_argument("--seed", type=int)
    job.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="how long to wait for a job that hangs"
    )
    _add_python(job)
    _add_allow_outside(job)
    _add_keys(job)
    parser.add_argument("--debug-log", metavar="FILE", help="log each step, and the job's output")
    _add_knobs(parser, "--set", "a knob to change; `workbench knobs` lists them")


def _add_python(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--python", metavar="PATH", help="another Python for the job to run under")


def _add_allow_outside(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--allow-outside",
        action="append",
        metavar="NAME",
        help=(
            "a host, command or local socket that your code needs, and that the workbench "
            "otherwise blocks"
        ),
    )


def _add_keys(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--class-names",
        nargs="+",
        metavar="NAME",
        help="the class names, in the order of the model's outputs",
    )
    parser.add_argument("--image-key", help="the TFRecord feature or CSV column of the images")
    parser.add_argument("--label-key", help="the TFRecord feature or CSV column of the labels")
    parser.add_argument("--image-folder", help="where the images of a CSV are, if not found")


def _add_knobs(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="K=V", help=summary)
