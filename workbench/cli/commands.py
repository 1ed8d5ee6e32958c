"""What each command does. Imports are local, so that each loads only what it needs."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import workbench
from workbench.common.interpreter import find_interpreter
from workbench.common.writing import file_path, replace_file
from workbench.errors import WorkbenchError
from workbench.knobs.checklist import BUILT_IN, Checklist
from workbench.knobs.values import Number, optional, parse

if TYPE_CHECKING:
    from workbench.bench import Workbench

DATA_ARGUMENTS = ("image_key", "label_key", "image_folder", "class_names")
JOB_ARGUMENTS = (
    "data", "dataset", "model", "image_size", "preset", "preprocess", "num_classes", "loss",
    "seed", "python", "time_limit", "script", "module", "args", "loop", "allow_outside",
    *DATA_ARGUMENTS,
)  # fmt: skip


class Answer(NamedTuple):
    text: str
    document: Any
    failed: bool = False
    interrupted: bool = False


def run(args: Namespace) -> Answer:
    with open_bench(args) as bench:
        result = bench.run(parsed_knobs(bench, args.set))
    text = "\n".join(str(part) for part in (result, result.profile) if part)
    return Answer(text, result.to_dict(), failed=bool(result.error))


def compare(args: Namespace) -> Answer:
    from workbench.studies.gate import Gate, checked_percent

    percent = checked_percent("--fail-if-slower", args.fail_if_slower)
    seconds = optional("--seconds", Number(), args.seconds)
    if args.base_dataset and not args.dataset:
        raise WorkbenchError("--base-dataset is compared with --dataset. Give both.")
    versions = {"base_model": args.base_model, "base_dataset": args.base_dataset}
    has_limit = percent is not None or args.fail_if_different
    _check_outputs(args, args.report)
    is_plain = not (has_limit or any(versions.values()))
    with open_bench(args, set_knobs=is_plain and args.against is not None) as bench:
        before = parsed_knobs(bench, args.base)
        after = before | parsed_knobs(bench, args.set)
        if is_plain and args.against is None:
            gate = Gate(bench.compare(before, after, seconds), None)
        elif is_plain and not before:
            gate = Gate(bench.compare_with(args.against, seconds), None)
        else:
            limits = {"against": args.against, "fail_if_different": args.fail_if_different}
            gate = bench.gate(before, after, percent, **versions, **limits, seconds=seconds)
        if args.report:
            bench.report(args.report)
    return Answer(str(gate), gate.to_dict(), gate.failed)


def tune(args: Namespace) -> Answer:
    from workbench.jobs.script.handing_back import outdated
    from workbench.studies.summary import summary_of

    _check_outputs(args, args.export, args.report)
    with open_bench(args, set_knobs=True) as bench:
        result = bench.tune(args.seconds, allow=args.allow, pin=args.pin, exact=args.exact)
        shown = Answer(str(result), result.to_dict())
        if result.stopped:
            print("workbench: interrupted, so nothing was written or edited.", file=sys.stderr)
            return shown._replace(interrupted=True)
        try:
            if args.report:
                bench.report(args.report)
            if result.error:
                return shown._replace(failed=True)
            if result.outdated:
                raise outdated(result.outdated[0])
            summary = summary_of(bench.study) if has_script(args) and result.changes else None
            text, document = _hand_back(bench, args, args.export)
        except KeyboardInterrupt:
            return shown._replace(interrupted=True)
        except WorkbenchError as error:  # minutes of tuning must still be shown
            print(f"workbench: {error}", file=sys.stderr)
            return Answer(str(result), result.to_dict() | {"error": str(error)}, failed=True)
    head, _, rest = str(result).partition("\n\n")
    parts = ["\n".join([head, *(summary.lines() if summary else ())]), rest, *text]
    return Answer("\n\n".join(filter(None, parts)), result.to_dict() | document)


def verify(args: Namespace) -> Answer:
    with open_bench(args, set_knobs=True) as bench:
        result = bench.verify()
    stopped = result.error_kind == "stopped"
    return Answer(str(result), result.to_dict(), result.verdict != "faster", stopped)


def export(args: Namespace) -> Answer:
    if not (args.output or has_script(args)):
        raise WorkbenchError("Name the file to write, as in -o train.py.")
    _check_outputs(args, args.output)
    with open_bench(args, set_knobs=True) as bench:
        text, document = _hand_back(bench, args, args.output)
        return Answer("\n".join(text) or "There are no edits.", document | {"config": bench.config})


def has_script(args: Namespace) -> bool:
    return bool(getattr(args, "script", None) or getattr(args, "module", None))


def _check_outputs(args: Namespace, *paths: str | None) -> None:
    """Refuse bad output options early, ahead of work that may take minutes."""
    from workbench.jobs.script.modules import find_module

    patch = getattr(args, "patch", None)
    if (patch or getattr(args, "apply", False)) and not has_script(args):
        raise WorkbenchError("--patch and --apply edit a SCRIPT. Give one, or export instead.")
    script = find_module(args.module)[1] if args.module else args.script
    for path in filter(None, (*paths, patch)):
        if file_path(path).resolve() == (script and Path(script).resolve()):
            raise WorkbenchError(f"{path} is the script itself. Use --apply, or another name.")


def _hand_back(
    bench: "Workbench", args: Namespace, copy: str | None
) -> tuple[list[str], dict[str, Any]]:
    """Write the patch or the copy, or apply the edits. Return the output, as lines and JSON."""
    from workbench.jobs.script.handing_back import patch_bytes

    text: list[str] = []
    document: dict[str, Any] = {}
    if has_script(args):
        document["patch"] = patch = bench.patch()
        text += filter(None, [patch.encode(errors="replace").decode().rstrip("\n")])
    if args.patch:
        replace_file(file := file_path(args.patch), patch_bytes(patch))
        text.append(f"Wrote {file}" if patch else f"There are no edits, so {file} is empty.")
    if copy:
        document["file"] = str(bench.export(copy))
        text.append(f"Wrote {document['file']}")
    if args.apply:
        bench.apply()
    return text, document


def infer(args: Namespace) -> Answer:
    from workbench.generate.predicting import SUFFIXES
    from workbench.knobs.inference import INFERENCE

    file = args.save and file_path(args.save)
    variants: Any = "models" if args.variant == ["models"] else None
    if args.variant and not variants:
        variants = [_parsed(Checklist(INFERENCE), each.split(",")) for each in args.variant]
    with open_bench(args, set_knobs=True) as bench:
        result = bench.inference(
            variants, batch_size=args.batch_size, train_seconds=args.train_seconds
        )
    text, document = str(result), result.to_dict()
    if file and result.measured:
        # Which format wins is not known beforehand, so it chooses the ending.
        known = file.suffix in SUFFIXES
        document["file"] = str(result.save(file.with_suffix("") if known else file))
        text += f"\nWrote {document['file']}"
    return Answer(text, document, failed=not result.measured)


def knobs(args: Namespace) -> Answer:
    from workbench.knobs.of_model import FROZEN, WEIGHTS, WIDTH

    every = (*BUILT_IN, WIDTH, WEIGHTS, FROZEN)
    lines = [
        f"{knob.name}: {knob.values.describe()}; default {knob.default!r}\n    {knob.card.does}"
        for knob in every
    ]
    return Answer("\n".join(lines), [knob.to_dict() for knob in every])


def check(args: Namespace) -> Answer:
    from workbench.data.check import check_data

    keys = {name: getattr(args, name) for name in DATA_ARGUMENTS}
    result = check_data(args.data, progress=_Announcer(), **keys)
    return Answer(str(result), result.to_dict())


def profile(args: Namespace) -> Answer:
    result = workbench.profile(args.file)
    if args.html:
        from workbench.views.html.profile import profile_html

        page = f'<!doctype html><meta charset="utf-8"><title>Profile</title>{profile_html(result)}'
        replace_file(file_path(args.html), page.encode(errors="replace"))
    return Answer(str(result), result.to_dict())


def doctor(args: Namespace) -> Answer:
    from workbench.diagnostics.doctor import examine

    result = examine(python=find_interpreter(args.python))
    return Answer(str(result), result.to_dict())


def open_bench(args: Namespace, set_knobs: bool = False) -> "Workbench":
    given = {name: getattr(args, name, None) for name in JOB_ARGUMENTS}
    job = {name: value for name, value in given.items() if value is not None}
    if set_knobs and args.set:
        with workbench.Workbench(**job) as bench:  # only the job knows its knobs
            job |= parsed_knobs(bench, args.set)
    bench = workbench.Workbench(**job)
    announce = _Announcer()

    def listen(progress: Any) -> None:
        if not progress.background and progress.phase not in ("verdict", "note", "done"):
            announce(progress.message, progress.share)

    bench.watch(listen)
    return bench


def parsed_knobs(bench: "Workbench", settings: Sequence[str]) -> dict[str, Any]:
    return _parsed(Checklist(state.knob for state in bench.overview.knobs), settings)


def _parsed(checklist: Checklist, settings: Sequence[str]) -> dict[str, Any]:
    values = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise WorkbenchError(f"A knob is given as K=V, such as cache=True. Received: {name!r}.")
        values[name.strip()] = parse(text, checklist[name.strip()].values)
    return values


class _Announcer:
    """Prints progress to stderr: a line for each stage, and on a terminal its percentage."""

    def __init__(self) -> None:
        self._message = ""

    def __call__(self, message: str, share: float | None) -> None:
        if share is not None and sys.stderr.isatty() and message == self._message:
            print(f"\x1b[F{message}... {share:.0%}", file=sys.stderr)
        elif message != self._message:
            print(f"{message}...", file=sys.stderr)
        self._message = message
