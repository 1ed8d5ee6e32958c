"""The user's own script or notebook, measured as it is, with knobs that edit its source."""

import contextlib
import copy
import functools
import os
import re
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.common.masking import mask_arguments, remember
from workbench.common.stamps import FileStamps, file_stamp
from workbench.edit.sources import LiveCells, Source, open_source, reopened
from workbench.edit.sources.config import ConfigFile
from workbench.edit.sources.lines import line_before_edit
from workbench.equivalence.findings import Aspect, Equivalence
from workbench.errors import Failure, WorkbenchError
from workbench.jobs.context import JobContext
from workbench.jobs.findings import findings
from workbench.jobs.job import NO_CELLS, NO_MODEL, Differences, Job, Review
from workbench.jobs.overview import CodeView, EditedCells
from workbench.jobs.plan import Plan, ProgramLoop
from workbench.jobs.script import handing_back, review
from workbench.jobs.script.differences import differences_between
from workbench.jobs.script.judging import IN_TIME, Judge, Judgement
from workbench.jobs.script.loops import EditableLoops
from workbench.jobs.script.modules import imported_beside
from workbench.jobs.script.program import program_of
from workbench.jobs.script.versions import Version, find_version, version_of
from workbench.knobs.checklist import BUILT_IN, Checklist, any_has, changes_between
from workbench.knobs.knob import Config, Knob, Trait
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.script import digest
from workbench.outline.script_requests import Capture, SetUpTime, Survey, SurveyedLoop
from workbench.outline.user_script import UserScript
from workbench.outline.whole_run import Lines

LONGEST_READING_SECONDS, SHORT_EPOCHS_SECONDS = 2, 4


@dataclass(frozen=True)
class _Surveyed:
    """What is known of the script. It is replaced whole, so another thread may read it."""

    script: UserScript  # as written
    sources: dict[str, Source]
    survey: Survey
    editable: EditableLoops
    stamps: FileStamps
    later: dict[str, Source]  # modules that it had not imported by then

    @property
    def every_source(self) -> dict[str, Source]:
        return self.sources | self.later

    @functools.cached_property
    def scripts(self) -> dict[str, UserScript]:
        """The edited ones so far, by their configs."""
        return {}

    @functools.cached_property
    def digest(self) -> str:
        script, texts = self.script, {file: x.text for file, x in self.every_source.items()}
        return digest(repr((script.arguments, script.loop, script.seed, sorted(texts.items()))))


class ScriptJob(Job):
    is_judged = True

    def __init__(
        self,
        folder: Path,
        hardware: Hardware,
        script: Any,
        arguments: Sequence[str],
        loop: int | None,
        seed: int,
        preset: str | None = None,
        module: str = "",
    ) -> None:
        """Open `script`, a path or a `Source`, which is the file of any `module`.

        `loop` narrows the work to one loop. It counts from 1, and -1 is the last.
        """
        super().__init__(folder, hardware, preset)
        self._main = script if isinstance(script, Source) else open_source(script)
        self._arguments, self._loop, self._seed = tuple(arguments), loop, seed
        self._module = module
        self._folders = [os.getcwd()] if module else _working_folders(self._main, self._arguments)
        self._surveyed: _Surveyed | None = None
        self._measured: _Surveyed | None = None
        self._objections: dict[str, str | None] = {}  # from whole runs, by the script's key
        self._told: set[str] = set()
        self.name = module.removesuffix(".__main__") or self._main.path.name
        self._title = " ".join(
            [*["-m"] * bool(module), self.name, *mask_arguments(self._arguments)]
        )
        remember(self._main.text)
        stem, suffix = self._main.path.stem.replace(" ", "_"), self._main.path.suffix or ".py"
        self.export_name = f"{stem}_tuned{suffix}"
        self._judge = Judge(folder, self.place)
        self._reviews: dict[str, Review] = {}  # by the config
        self._follows_disk = True  # or else it stays as `version` has it
        self._edited: tuple[object, list[str]] = None, []  # with the state of the files then

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def inspected(self) -> bool:
        return self._surveyed is not None

    @property
    def start_is_known(self) -> bool:
        return self.inspected

    @property
    def checklist(self) -> Checklist:
        return Checklist(BUILT_IN)

    @property
    def facts(self) -> JobFacts:
        if self._surveyed:
            return self._surveyed.editable.first.job
        return JobFacts(self.hardware, "script", looked_at=False)

    def as_written(self) -> dict[str, Any]:
        return self._surveyed.editable.as_written() if self._surveyed else self.checklist.defaults()

    def unavailable(self, knob: Knob) -> str | None:
        return (
            known.editable.owner(knob.name).unavailable(knob.name)
            if (known := self._surveyed)
            else None
        )

    def by_hand(self, knob: Knob) -> bool:
        known = self._surveyed
        return bool(known and known.editable.owner(knob.name).by_hand(knob.name))

    def check(self, knobs: Config) -> None:
        if self._surveyed:
            self.check_available(knobs)
            self._surveyed.editable.shares(self.config(knobs))

    def describe(self) -> tuple[str, Sequence[str]]:
        title = self._title
        if not (surveyed := self._surveyed):
            return title, ()
        survey = surveyed.survey
        places = [self.place(loop.site) for loop in survey.captured]
        text = f"loop{'s' if places[1:] else ''} at {', '.join(places)}"
        if self._loop and survey.loops[1:]:
            text += f" ({survey.loops.index(survey.captured[0]) + 1} of {len(survey.loops)})"
        return title, [text]

    def refresh(self, context: JobContext) -> None:
        if self._surveyed and not (self._follows_disk and self._is_stale(self._surveyed)):
            return
        path, version = str(self._main.path), self.version
        stamp = file_stamp(path)
        if self._follows_disk:
            self._main = reopened(self._main)
            self._judge.forget()
            self._reviews = {}
            context.start_afresh(repr((path, self._main.text, self._arguments)))
        script = UserScript(
            path=path,
            texts={path: self._main.text},
            arguments=self._arguments,
            module=self._module,
            seed=self.seed,
            notebook=self._main.is_notebook,
            **({} if self._follows_disk else _shown(version)),
        )
        script, survey, stamps = self._survey(script, context)
        jobs = [loop.facts for loop in survey.loops if loop.facts]
        sources = {path: self._main}
        sources |= {file: open_source(file, version.copy_of(file)) for file in survey.files[1:]}
        texts = {file: source.text for file, source in sources.items()}
        script, facts = replace(script, texts=texts, loop=survey.captured[0].first), jobs[0]
        stamps = {**stamps, path: stamp, **{file: file_stamp(file) for file in facts.config_files}}
        configs = {
            file: ConfigFile(Path(file), version.copy_of(file))
            for file in facts.config_files
            if os.path.isfile(version.copy_of(file) or file)
        }
        later = {}
        for file in map(str, imported_beside(self._main, version.copy_of)):
            if file not in sources and file != os.path.realpath(path):
                with contextlib.suppress(WorkbenchError):  # it may never be imported
                    stamps[file], later[file] = (
                        file_stamp(file),
                        open_source(file, version.copy_of(file)),
                    )
        texts = {file: source.text for file, source in (sources | configs).items()}
        remember(*texts.values(), *(each.text for each in later.values()))
        free = min(*(job.free_memory or 0 for job in jobs), context.memory_limit or sys.maxsize)
        jobs = [replace(job, hardware=self.hardware, free_memory=free) for job in jobs]
        editable = EditableLoops(jobs, texts, self.place)
        self._surveyed = _Surveyed(script, sources | configs, survey, editable, stamps, later)

    def outline(self, knobs: Config, loop: Lines = ()) -> Outline:
        lines = [_line_of(each) for each in self._known.survey.captured]
        editable, at = self._known.editable, lines.index(loop) if loop else 0
        return editable.loops[at].outline(editable.shares(self.config(knobs))[at])

    def plan(self, knobs: Config, context: JobContext) -> Plan:
        """Return the plan of the first loop, with the program that has those of all."""
        self.check(knobs)
        config, known = self.config(knobs), self._known
        script, editables, loops = self._script(config), known.editable.loops, []
        found = (each for loop in editables for each in findings(loop.job))
        warnings = tuple(dict.fromkeys(f"{self.place(site)}: {text}" for site, text in found))
        shares = known.editable.shares(config)
        for loop, editable, share in zip(known.survey.captured, editables, shares, strict=True):
            facts, outline = editable.job, editable.outline(share)
            obstacles = {
                x.name: why for x in self.checklist if (why := editable.unavailable(x.name))
            }
            plan = Plan(
                config,
                replace(script, loop=loop.first, has_cache=_has_cache(outline)),
                unit="examples",
                notes=tuple(self._notes()),
                warnings=warnings,
                available=frozenset(config.keys() - obstacles.keys()),
                outline=outline,
                obstacles=obstacles,
                layer_places={
                    call.name: self.place(call.site) for call in facts.model.layers if call.site
                },
                examples=facts.train.examples,
                total_examples=facts.train.examples,
                source=self.source,
            )
            loops.append(ProgramLoop(_line_of(loop), facts, plan, share))
        program = program_of(script, known.survey, loops, known.every_source)
        return replace(loops[0].plan, program=program)

    def review(self, knobs: Config, context: JobContext) -> Review | None:
        config, written = self.config(knobs), self.as_written()
        original, edited = self._script(written), self._script(config)
        if edited.same_code(original):
            return Review(Equivalence("same"))
        changed = [self.checklist[name] for name in changes_between(written, config)]
        learning = [knob for knob in changed if knob.card.changes_learning]
        asked = {knob.name: config[knob.name] for knob in learning}
        owners = self._known.editable.owner
        changes_data = any(owners(name).changes_data({name: x}) for name, x in asked.items())
        accepted = review.accepted_for(learning, changes_data)
        # What one knob may change must not excuse the others, so they are judged on top of it.
        # A rewritten loop cannot run in lockstep with the original, so that edit comes first.
        start = written | {
            k.name: config[k.name] for k in changed if Trait.REWRITES_LOOP in k.traits
        }
        first, between = self._script(start), edited
        with contextlib.suppress(WorkbenchError):  # unless it needs them
            self.check({**start, **asked})
            between = self._script({**start, **asked})
        parts = ((first, between, accepted), (between, edited, Aspect.NONE))
        loops = self._known.survey.runs
        try:
            judged = [
                (self._judge.judge(old, new, context, loops, allowed), allowed)
                for old, new, allowed in parts
                if not old.same_code(new)
            ]
            if not first.same_code(original):
                rewritten = self._judge.judge_rewritten(original, first, edited, context)
                judged.append((rewritten, Aspect.NONE))
        except Failure as failure:
            raise Failure(self._with_places(str(failure)), failure.kind) from None
        found = review.review_of(judged, changed, self.place)
        objection = found.objection or self._unchanged_batch(judged[0][0], knobs)
        self._reviews[repr(config)] = found = replace(
            found,
            objection=objection and self._with_places(objection),
            notes=tuple(map(self._with_places, found.notes)),
        )
        return found

    def known_review(self, knobs: Config) -> Review | None:
        return self._reviews.get(repr(self.config(knobs)))

    def review_seconds(self, start_seconds: float, epoch_seconds: float) -> float:
        # Two runs, side by side, set up, compile, read two epochs and go on to the end.
        reading = 2 * min(epoch_seconds, LONGEST_READING_SECONDS)
        return 1.3 * start_seconds + reading + SHORT_EPOCHS_SECONDS

    @property
    def set_up(self) -> SetUpTime:
        return self._surveyed.survey.set_up if self._surveyed else SetUpTime()

    def adds_helper(self, old: Config, new: Config) -> bool:
        before, after = (self._script(self.config(each)) for each in (old, new))
        return after.helper_size > before.helper_size

    def spare_knobs(self, knobs: Config, advised: Config | None) -> Config | None:
        first = dict([*(advised or {}).items()][:1])
        is_paired = first and not any_has(Trait.WHOLE_PROGRAM, first)
        return {**knobs, **first} if is_paired else None

    def refusals(self) -> dict[str, str]:
        if not isinstance(self._main, LiveCells):
            return {"inference": NO_MODEL, "cells": NO_CELLS}
        no_file = "A running notebook has no file to edit."
        return {"inference": NO_MODEL, "patch": no_file, "apply": no_file}

    def own_folder(self) -> Path:
        return handing_back.folder_of(self._main.path)

    def code(self, start: Config, knobs: Config, context: JobContext) -> CodeView:
        script, sources = self._script(self.config(knobs)), self._known.sources
        diff = "".join(sources[file].diff(text) for file, text in script.texts.items())
        return CodeView(script.text, diff)

    def export(self, knobs: Config, path: Path, context: JobContext) -> Sequence[str]:
        return handing_back.export(self._main, self._checked_edits(knobs, context), path)

    def patch(self, knobs: Config, context: JobContext) -> str:
        edits, here = self._checked_edits(knobs, context), Path.cwd()
        inside = all(source.path.is_relative_to(here) for source, _ in edits)
        folders = [self._main.path.parent, *(source.path.parent for source, _ in edits)]
        root = here if inside else Path(os.path.commonpath(folders))
        return handing_back.patch(edits, root, self._needs_restart(knobs))

    def edited_cells(self, knobs: Config, context: JobContext) -> EditedCells:
        if not isinstance(self._main, LiveCells):
            raise WorkbenchError(NO_CELLS)
        edits = self._checked_edits(knobs, context)
        return handing_back.edited_cells(self._main, edits, self._needs_restart(knobs))

    def _needs_restart(self, knobs: Config) -> bool:
        """Tell whether the edits change what is set for a whole process, as it starts."""
        old, new = (
            (x.environment, [each for each in x.statements if each.when == "process"])
            for x in (self.outline(self.as_written()), self.outline(knobs))
        )
        return old != new

    def apply(self, knobs: Config, context: JobContext) -> Sequence[str]:
        if changed := self.changed_meanwhile():
            raise handing_back.outdated(changed[0])
        notes = handing_back.apply(self._checked_edits(knobs, context))
        self._measured = None
        return notes

    def cannot_race(self) -> str | None:
        return None

    def changed_meanwhile(self) -> Sequence[Path]:
        known = self._measured or self._surveyed
        sources = known.sources.values() if known else ()
        return [source.path for source in sources if source.changed_on_disk]

    @property
    def source(self) -> str:
        return self._surveyed.digest if self._surveyed else ""

    def edited(self) -> Sequence[str]:
        if not (known := self._surveyed) or not self._is_stale(known):
            return ()
        main = known.sources[known.script.path]
        state = known.digest, [*map(file_stamp, known.stamps)], getattr(main, "latest", None)
        if state != self._edited[0]:  # the panel asks twice a second
            names = [x.path.name for x in known.every_source.values() if _has_other_code(x)]
            self._edited = state, names
        return self._edited[1]

    def pinned(self) -> "ScriptJob":
        known = self._known
        other = self._as_version(version_of(known.every_source.values(), self.folder))
        other._main = known.sources[known.script.path]
        other._surveyed = replace(known, script=replace(known.script, **_shown(other.version)))
        return other

    def at(self, against: Any) -> "ScriptJob":
        if isinstance(self._main, LiveCells):
            raise WorkbenchError("A running cell has no other version. Edit it, and run it again.")
        path = self._main.path
        other = self._as_version(version := find_version(against, path, self.folder))
        try:
            other._main, other._surveyed = open_source(path, version.copy_of(path)), None
        except WorkbenchError as refusal:
            raise WorkbenchError(f"In {version.name}: {refusal}") from None
        remember(other._main.text)
        return other

    def differences_from(self, old: Job, before: Plan, after: Plan) -> Differences:
        assert isinstance(old, ScriptJob) and before.program and after.program
        scripts = before.program.request.script, after.program.request.script
        sources = old._known.every_source | self._known.every_source
        return differences_between(*scripts, old.version, sources)

    def review_against(self, old: Job, before: Plan, after: Plan, context: JobContext) -> Review:
        assert isinstance(old, ScriptJob) and before.program and after.program
        first, second = before.program.request.script, after.program.request.script

        def place(site: Site) -> str:
            """Name a line of the earlier version as the user has it now."""
            texts = second.written.get(site.file), first.all_texts.get(site.file)
            line = line_before_edit(texts[0], texts[1], site.line) if texts[0] and texts[1] else 0
            return self.place(Site(site.file, line or site.line))

        judge = Judge(self.folder, place)
        try:
            found = judge.judge(first, second, context, old._known.survey.runs, Aspect.EXECUTION)
        finally:
            judge.forget()
        worded = review.review_of_versions(found, place)
        reasons = tuple(map(self._with_places, worded.equivalence.reasons))
        return replace(worded, equivalence=replace(worded.equivalence, reasons=reasons))

    def mark_verified(self, knobs: Config, objection: str | None) -> None:
        self._objections[self._script(self.config(knobs)).key] = objection

    def mark_measured(self) -> None:
        self._measured = self._surveyed

    @property
    def _known(self) -> _Surveyed:
        assert self._surveyed, "refresh first"
        return self._surveyed

    def _is_stale(self, known: _Surveyed) -> bool:
        main = known.sources[known.script.path]
        if isinstance(main, LiveCells) and main.changed_on_disk:
            return True
        return any(file_stamp(file) != stamp for file, stamp in known.stamps.items())

    def _as_version(self, version: Version) -> "ScriptJob":
        other = copy.copy(self)
        other.version, other._follows_disk = version, False
        other._judge, other._reviews = Judge(self.folder, other.place), {}
        return other

    def _script(self, config: Config) -> UserScript:
        known = self._known
        if (key := repr(config)) not in known.scripts:
            known.scripts[key] = self._edited_script(known, config)
        return known.scripts[key]

    def _edited_script(self, known: _Surveyed, config: Config) -> UserScript:
        script, editable = known.script, known.editable
        # A config file is part of the text only once it has been edited.
        texts, shares = {**script.texts, **editable.texts(config)}, editable.shares(config)
        outlines = [loop.outline(x) for loop, x in zip(editable.loops, shares, strict=True)]
        return replace(
            script,
            texts=texts,
            written={file: each.text for file, each in known.every_source.items()},
            environment=(*script.environment, *outlines[0].environment.items()),
            has_cache=any(map(_has_cache, outlines)),
        )

    def _survey(
        self, script: UserScript, context: JobContext
    ) -> tuple[UserScript, Survey, FileStamps]:
        errors = []
        for folder in self._folders:
            try:
                script, survey, stamps = self._on_its_keras(replace(script, folder=folder), context)
            except WorkbenchError as refusal:
                raise WorkbenchError(self._with_places(str(refusal))) from None
            if survey.captured:
                self._folders = [folder]
                return script, survey, stamps
            if survey.error is None:
                raise WorkbenchError(self._no_such_loop(survey))
            errors.append(survey.error)
        raise Failure(self._with_places(errors[0]))

    def _on_its_keras(
        self, script: UserScript, context: JobContext
    ) -> tuple[UserScript, Survey, FileStamps]:
        """Survey the script, and again if it turns out to need a worker with another Keras."""
        tried = set()
        while script.environment not in tried:
            tried.add(script.environment)
            request = Capture(script, IN_TIME * context.time_limit, self._loop)
            survey, stamps = context.inspect(request)
            if survey.refusal:
                raise WorkbenchError(survey.refusal)
            if not survey.needs:
                return script, survey, stamps
            script = replace(script, environment=survey.needs)
        raise WorkbenchError(
            f"{self.name} makes optimizers of both keras and tf_keras, and the workbench can "
            "follow only one. Import all of Keras from one of them."
        )

    def _no_such_loop(self, survey: Survey) -> str:
        name = self._main.path.name
        if not survey.loops:
            return (
                f"{name} ran to its end without training: it never called fit, and had no loop "
                "that updates weights. If it needs arguments to train, give them in args=, or "
                "after -- on the command line."
            )
        return f"There is no loop {self._loop} in {name}. It has {self._listed(survey)}."

    def _listed(self, survey: Survey) -> str:
        count, least = len(survey.loops), "" if survey.counted_all else "at least "
        places = []
        for number, loop in enumerate(survey.loops, 1):
            runs = f", which runs {least}{loop.runs} times" if loop.runs > 1 else ""
            places.append(f"{f'{number} ' if count > 1 else ''}at {self.place(loop.site)}{runs}")
        loops = f"{count} training loops:" if count > 1 else "1 training loop,"
        return f"{least}{loops} {'; '.join(places)}"

    def _notes(self) -> list[str]:
        survey, notes = self._known.survey, []
        if self._loop and survey.loops[1:]:
            number = survey.loops.index(survey.captured[0]) + 1
            notes.append(f"The script has {self._listed(survey)}. Knobs edit loop {number} only.")
        if self._loop == -1 and not survey.counted_all:
            notes.append("The script did not end within the time limit, and may have a later loop.")
        return notes

    def _checked_edits(self, knobs: Config, context: JobContext) -> list[tuple[Source, str]]:
        self.check(knobs)
        if objection := self._objections.get(self._script(self.config(knobs)).key):
            raise WorkbenchError(objection)
        found = self.review(knobs, context)
        assert found
        if found.objection:
            raise WorkbenchError(
                f"{found.objection}\nSo there is no patch with these edits. Turn that knob off."
            )
        context.notify([note for note in found.notes if note not in self._told])
        self._told.update(found.notes)
        texts = self._known.editable.texts(self.config(knobs))
        return [(self._known.sources[file], text) for file, text in texts.items()]

    def _unchanged_batch(self, judgement: Judgement, knobs: Config) -> str | None:
        """Object if asking for another size has had no effect on the loop's batches."""
        editable = self._known.editable
        owner = editable.owner("batch_size")
        at = editable.loops.index(owner)
        wanted = owner.outline(editable.shares(self.config(knobs))[at]).batch_size
        number = self._known.survey.captured[at].first
        old, new = (
            [each.batch_sizes for loop in run.loops[number - 1 : number] for each in loop.train[:1]]
            for run in (judgement.old, judgement.new)
        )
        if wanted == owner.job.train.batch_size or not old or old != new:
            return None
        if len(old[0]) < 2 or (size := old[0][0]) == wanted:
            return None
        return f"With these edits, a batch still has {size} examples. Change its size by hand."

    def place(self, site: Site) -> str:
        return self._main.place(site.line) if site.file == str(self._main.path) else str(site)

    def _with_places(self, traceback: str) -> str:
        """Name a notebook's lines by their cells, since the user never sees our numbering."""
        if not self._main.is_notebook:
            return traceback
        return re.sub(
            rf'(?:File ")?{re.escape(str(self._main.path))}(?:", line |:)(\d+)',
            lambda found: self._main.place(int(found[1])),
            traceback,
        )


def _shown(version: Version) -> dict[str, Any]:
    """Return the fields with which a script runs on a version's files, in workers of its own."""
    return {"other_files": version.files, "stamp": uuid.uuid4().hex}


def _has_other_code(source: Source) -> bool:
    """Tell whether more has changed than a notebook's outputs, or a file's line ends."""
    try:
        return reopened(source).text != source.text
    except (WorkbenchError, OSError):
        return True


def _line_of(loop: SurveyedLoop) -> Lines:
    return ((loop.site.file, loop.site.line),)


def _has_cache(outline: Outline) -> bool:
    return outline.job.has_cache or any(each.kind == "cache" for each in outline.train)


def _working_folders(main: Source, arguments: Sequence[str]) -> list[str]:
    """Return where the user would run it from, the likeliest first."""
    own, here = main.path.parent, Path.cwd()
    if main.is_notebook:
        return [str(own)]
    values = [argument.rpartition("=")[2] for argument in arguments]
    named_from_here = any(v and not os.path.isabs(v) and os.path.exists(v) for v in values)
    folders = (here, own) if named_from_here or own.is_relative_to(here) else (own, here)
    return list(dict.fromkeys(map(str, folders)))
