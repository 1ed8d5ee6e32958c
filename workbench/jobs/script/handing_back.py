"""Gives edits back to the user: as a patch, as an edited copy, or in place."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.common.diffs import unified_diff
from workbench.common.writing import atomic_write, copy_permissions, file_path, keep_aside
from workbench.edit.sources import LiveCells, Source
from workbench.edit.sources.cells import Cells
from workbench.edit.sources.magics import without_skipped_magics
from workbench.edit.sources.syntax import syntax_error
from workbench.errors import WorkbenchError
from workbench.jobs.overview import EditedCells
from workbench.jobs.script.modules import imported_beside

Edits = Sequence[tuple[Source, str]]  # each source with its edited text
RUN_AGAIN = "Run the notebook again from its first cell."
RESTART = (
    "Restart the kernel first, and then run all cells: an edit sets something that TensorFlow "
    "reads only as it starts."
)


def folder_of(script: Path) -> Path:
    """Return the working folder, or the script's own if that lies elsewhere."""
    is_inside = Path(os.path.normpath(script)).is_relative_to(Path.cwd())
    return Path.cwd() if is_inside else script.parent.resolve()


def patch(edits: Edits, root: Path, needs_restart: bool = False) -> str:
    """Return a unified diff that `git apply` and `patch -p1` take in `root`.

    If a file lies outside `root`, the diff opens by naming the folder to apply it in. Live cells
    come first, whole and ready to copy. Bytes that are not UTF-8 are held as surrogate escapes, so
    write a patch out with `patch_bytes`.
    """
    cells = [
        f"# {cell.name} becomes:\n{cell.after.rstrip()}\n\n"
        for source, text in edits
        if isinstance(source, LiveCells)
        for cell in source.cells_to_run(text)
    ]
    if cells and needs_restart:
        cells.insert(0, f"# {RESTART}\n\n")
    files = _changed_files(edits)
    # Neither tool follows a link, or takes a name that leads out of its folder.
    paths = [source.path.resolve() for source, _ in files]
    base = Path(os.path.commonpath([root.resolve(), *paths]))
    heading = "" if base == root.resolve() else f"Apply this patch in {base}\n"
    diffs = [
        _diff(path.relative_to(base).as_posix(), source.saved, content)
        for path, (source, content) in zip(paths, files, strict=True)
    ]
    return "".join([*cells, heading, *diffs])


def edited_cells(main: LiveCells, edits: Edits, needs_restart: bool) -> EditedCells:
    if files := [source.path.name for source, _ in _changed_files(edits)]:
        raise WorkbenchError(
            f"The edits reach into {', '.join(files)}, so the cells cannot hold them all. "
            "patch() gives the changed cells, and a diff for the files."
        )
    text = next((text for source, text in edits if isinstance(source, LiveCells)), main.text)
    head = "# Restart the kernel before you run this cell.\n" if needs_restart else ""
    whole = head + without_skipped_magics(main.without_own_magic(text))
    return EditedCells(
        tuple(main.cells_to_run(text)), whole, RESTART if needs_restart else RUN_AGAIN
    )


def patch_bytes(text: str) -> bytes:
    """Encode a patch for a file or `sys.stdout.buffer`. Text mode would change its line ends."""
    return text.encode("utf-8", "surrogateescape")


def export(main: Source, edits: Edits, path: Any) -> list[str]:
    """Write the edited copy of `main`. Returns notes for the user."""
    target = file_path(path)
    changed = [(source, text) for source, text in edits if text != source.text]
    if others := [source.path.name for source, _ in changed if source.path != main.path]:
        raise WorkbenchError(
            f"The edits reach into {', '.join(others)}, so a copy of {main.path.name} cannot hold "
            "them all. Use patch() or apply()."
        )
    helpers = imported_beside(main)
    for own in (main.path, *helpers):
        if target.exists() and own.exists() and target.samefile(own):
            raise WorkbenchError(
                f"{target} is part of the job itself. Give a new name, or use apply() to edit in "
                "place with a backup."
            )
    text = changed[0][1] if changed else main.text
    notes = []
    if target.suffix.lower() == ".ipynb" != main.path.suffix.lower():
        raise WorkbenchError(f"This job exports as a script. Give a .py name, not {target.name}.")
    if isinstance(main, Cells) and target.suffix.lower() != ".ipynb":
        content = (text := without_skipped_magics(text)).encode()
        notes.append(f"{target.name} holds the cells' Python, without their shell commands.")
        if "get_ipython()" in text or syntax_error(text):
            notes.append("Its magics or await need IPython: name it .ipy, and run it with ipython.")
    else:
        content = main.content(text)

    is_new = not target.exists()
    if kept := keep_aside(target, unless=content):
        notes.append(f"The earlier {target.name} is kept as {kept}")
    atomic_write(target, content)
    if is_new and main.path.exists() and os.access(main.path, os.W_OK):
        copy_permissions(main.path, target)
    home = main.path.resolve().parent
    if target.resolve().parent != home:
        if helpers:
            names = ", ".join(str(helper.relative_to(home)) for helper in helpers)
            notes.append(
                f"{target.name} imports {names}, which it will not find from {target.parent}. "
                f"Move it to {home}, or add that folder to PYTHONPATH."
            )
        if "__file__" in text:
            notes.append(f"{target.name} uses __file__, which now points to {target.parent}.")
    return notes


def apply(edits: Edits) -> list[str]:
    """Edit the user's files in place, all or none. Returns notes for the user."""
    if any(isinstance(source, LiveCells) and text != source.text for source, text in edits):
        raise WorkbenchError(
            "The cells of a running notebook cannot be edited from here. Choose Apply in the "
            "panel's Code tab. Or patch() gives the changed cells, ready to copy."
        )
    files = _changed_files(edits)
    for source, _ in files:
        if source.changed_on_disk:
            raise outdated(source.path)
        if not os.access(source.path, os.W_OK):
            raise WorkbenchError(f"{source.path} is read-only, so nothing was applied.")
    backups: list[Path | None] = []
    started: list[Source] = []
    try:
        for source, _ in files:
            backups.append(keep_aside(source.path.resolve()))
        for source, content in files:
            started.append(source)
            atomic_write(source.path, content)
    except BaseException:
        for source in started:
            if source.changed_on_disk:
                atomic_write(source.path, source.saved)
        for copy in filter(None, backups):  # reached only once every file is back
            copy.unlink()
        raise
    notes = []
    for (source, _), backup in zip(files, backups, strict=True):
        note = f"Edited {source.path}."
        if backup:
            note += f" The original is kept as {backup}"
        notes.append(note)
        if isinstance(source, Cells):
            notes.append(f"If {source.path.name} is open, use File > Reload Notebook from Disk.")
    return notes or ["There are no edits to apply."]


def outdated(path: Path | str) -> WorkbenchError:
    """Return the refusal to hand over edits whose gain was measured on another text."""
    return WorkbenchError(
        f"{path} has changed since it was measured, so nothing was edited. Measure it again first."
    )


def _changed_files(edits: Edits) -> list[tuple[Source, bytes]]:
    files = [(s, s.content(text)) for s, text in edits if not isinstance(s, LiveCells)]
    return [(source, content) for source, content in files if content != source.saved]


def _diff(name: str, before: bytes, after: bytes) -> str:
    """Return one file's part of a patch.

    It has no `diff --git` line, which would make git skip the file in a subfolder, silently.
    """
    old, new = (content.decode("utf-8", "surrogateescape") for content in (before, after))
    return unified_diff(old, new, _quoted(f"a/{name}"), _quoted(f"b/{name}"))


def _quoted(name: str) -> str:
    escaped = name.translate({ord(c): f"\\{ord(c):03o}" for c in '"\\\t\r\n'})
    if escaped != name:
        return f'"{escaped}"'
    return f"{name}\t" if " " in name else name
