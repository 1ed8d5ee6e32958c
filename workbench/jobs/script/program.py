"""Describes one version of a script for a run from its start to its exit."""

import os
import re
from collections.abc import Mapping, Sequence

from workbench.edit.sources import Source
from workbench.edit.sources.lines import bare_lines, line_before_edit
from workbench.jobs.plan import Program, ProgramLoop
from workbench.outline.script_requests import RunWhole, Survey
from workbench.outline.user_script import UserScript
from workbench.outline.whole_run import Lines

_LOADS_TENSORFLOW = re.compile(r"\s*(from\s+|import\s+([\w. ]+,\s*)*)(tensorflow|(tf_)?keras)")


def program_of(
    script: UserScript, survey: Survey, loops: Sequence[ProgramLoop], sources: Mapping[str, Source]
) -> Program:
    old, new = script.written, script.all_texts
    edited = {file for file in old if old[file] != new[file]}
    files = (*survey.files, *(file for file in sources if file.endswith(".py")))
    texts = {file: bare_lines(sources[file].text) for file in files}

    def as_written(lines: Lines) -> Lines:
        return tuple(
            (file, line_before_edit(old[file], new[file], line) if file in edited else line)
            for file, line in lines
            if line not in script.helper_lines(file)
        )

    def locate(file: str, line: int) -> tuple[str, int, str]:
        text = "".join(texts.get(file, [])[line - 1 : line]).strip()
        if file == script.path and sources[file].is_notebook:
            return *sources[file].locate(line), text
        file = os.path.normpath(file)
        inside = file.startswith(os.path.join(script.folder, ""))
        return (
            os.path.relpath(file, script.folder) if inside else os.path.basename(file),
            line,
            text,
        )

    importing = (
        (file, number)
        for file, lines in texts.items()
        for number, line in enumerate(lines, 1)
        if _LOADS_TENSORFLOW.match(line)
    )
    return Program(
        RunWhole(script, len(survey.loops), survey.runs),
        tuple(loops),
        as_written,
        locate,
        import_line=(next(importing, (script.path, 1)),),
    )
