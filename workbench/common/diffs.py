"""Unified diffs, for display and for patches. Needs only the standard library."""

import difflib
import io


def unified_diff(old: str, new: str, old_name: str, new_name: str, context: int = 3) -> str:
    """Return the diff that `patch` would take, or "" if the texts are equal.

    As for git, only a line feed ends a line.
    """
    before, after = (io.StringIO(text, newline="\n").readlines() for text in (old, new))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(before, after, old_name, new_name, n=context)
    )
