"""A study's summary as Markdown for a pull request. The user's text stays text."""

import re
from collections.abc import Iterable, Sequence

from workbench.common.masking import without_folders
from workbench.studies.storage.study import Study
from workbench.studies.summary import BASE, Edit, summary_of

LONGEST_DIFF = 40_000  # characters. GitHub takes 65,536 in all
# GitHub also makes links of @name, #1 and addresses, which a backslash does not stop.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#!]|^[-+=]")
_LINKED = re.compile(r"(@|#(?=\d)|:(?=//|[\w+-]+:)|(?<=www)\.)")


def report_markdown(study: Study) -> str:
    summary = summary_of(study)
    parts = [f"**{text(summary.headline.partition(chr(10))[0])}**"]
    if summary.differences:
        parts += ["**Training differs:**", _listed(summary.differences)]
    if summary.figures:
        parts.append(_table(("", "Before", "After"), [map(text, row) for row in summary.figures]))
    if summary.edits:
        parts.append(_table(("Edit", "What it is for", "Worth"), map(_row, summary.edits)))
    lists = {"Checked": summary.checked, "Not checked": summary.unchecked, "Notes": summary.notes}
    for title, items in lists.items():
        parts += [f"{title}:", _listed(items)] if items else []
    if summary.command:
        against = "--against " in summary.command
        where = "" if against else ", on the code as it was before"
        where = f", with the earlier commit for {BASE}" if f" {BASE}" in summary.command else where
        parts += [f"To repeat this{where}:", fenced(summary.command, "sh")]
    if 0 < len(summary.diff) <= LONGEST_DIFF:
        parts += [
            "<details><summary>The change</summary>",
            fenced(summary.diff, "diff"),
            "</details>",
        ]
    packages = ("tensorflow", "keras", "tf_keras")
    versions = (f"{x} {study.machine[x]}" for x in packages if x in study.machine)
    about = ", ".join([study.machine_name, *versions])
    parts.append(text(f"Measured by tuning-workbench: {study.job.get('title')}, on {about}."))
    return "\n\n".join(parts) + "\n"


def text(words: str) -> str:
    """Return one line that Markdown shows as these words."""
    line = _LINKED.sub("\\1\N{WORD JOINER}", " ".join(without_folders(words).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))  # or a list


def fenced(content: str, language: str) -> str:
    fence = "`" * max(3, _longest_run(content) + 1)
    return f"{fence}{language}\n{content}\n{fence}"


def _code(content: str) -> str:
    """Return a code span for a table's cell."""
    ticks, line = "`" * (_longest_run(content) + 1), " ".join(content.split())
    return f"{ticks} {line} {ticks}".replace("|", "\\|")


def _longest_run(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)


def _row(edit: Edit) -> list[str]:
    name = f"{text(edit.name)} {_code(edit.code)}" if edit.code else text(edit.name)
    return [name, text(edit.purpose), text(edit.worth)]


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {text(each)}" for each in items)


def _table(columns: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))
