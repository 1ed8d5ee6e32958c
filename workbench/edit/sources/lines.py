"""Splits text into lines, and gives an edited text the line ends and bytes of its original.

Lines are as Python counts them. `str.splitlines` also breaks at form feeds and U+2028.
"""

import difflib
import functools
import re
from collections import Counter


def split_lines(text: str) -> list[str]:
    """Return the lines, each with its end."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def bare_lines(text: str) -> list[str]:
    """Return the lines without their ends."""
    return [line.rstrip("\r\n") for line in split_lines(text)]


def normalised(text: str) -> str:
    """Return the text with every line ended by a line feed, the last one too."""
    return "".join(f"{line}\n" for line in bare_lines(text))


def with_line_ends_of(original: str, edited: str) -> str:
    """Give lines that stay or move their original end, and new ones the commonest."""
    before, old, new = split_lines(original), bare_lines(original), bare_lines(edited)
    old_ends = [line[len(bare) :] for line, bare in zip(before, old, strict=True)]
    usual = Counter(filter(None, old_ends)).most_common(1)[0][0] if any(old_ends) else "\n"
    ends = [usual] * len(new)
    for kind, i, i_end, j, j_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "equal" or i_end - i == j_end - j:
            ends[j:j_end] = [end or usual for end in old_ends[i:i_end]]
    for index, origin in line_origins(old, new).items():
        ends[index] = old_ends[origin] or usual
    for index in range(1, len(new)):
        if ends[index - 1] == "\r" and not new[index] and ends[index] == "\n":
            ends[index] = "\r"  # the two would read as one line end
    if new and old and not old_ends[-1] and new[-1]:
        ends[-1] = ""
    return "".join(line + end for line, end in zip(new, ends, strict=True))


def encoded_like(saved: bytes, edited: str, encoding: str) -> bytes:
    """Encode the edited text, with the saved bytes for each line that stays or moves.

    Some encodings, such as cp932, have two spellings of one character.
    """
    old, new = bare_lines(saved.decode(encoding)), bare_lines(edited)
    lines, spelled = split_lines(edited), saved.splitlines()
    origins = line_origins(old, new) if len(old) == len(spelled) else {}
    content = b"".join(
        spelled[origins[n]] + line[len(new[n]) :].encode()
        if n in origins
        else line.encode(encoding)
        for n, line in enumerate(lines)
    )
    # With a byte order mark or shift states, a line's bytes depend on what comes before it.
    return content if content.decode(encoding, "replace") == edited else edited.encode(encoding)


def line_origins(old: list[str], new: list[str]) -> dict[int, int]:
    """Return, for each new line that stayed or moved, its index among the old ones."""
    blocks = difflib.SequenceMatcher(None, old, new, False).get_matching_blocks()
    origins = {j + offset: i + offset for i, j, size in blocks for offset in range(size)}
    gone: dict[str, list[int]] = {}
    for index in sorted(set(range(len(old))) - set(origins.values())):
        gone.setdefault(old[index], []).append(index)
    for index, line in enumerate(new):
        if index not in origins and gone.get(line):
            origins[index] = gone[line].pop(0)
    return origins


def line_before_edit(before: str, after: str, line: int) -> int:
    """Return the number that a line had. A new line counts as the nearest that it came from."""
    numbers = _numbers_before_edit(before, after)
    return numbers[line - 1] if 0 < line <= len(numbers) else line


@functools.lru_cache(16)
def _numbers_before_edit(before: str, after: str) -> list[int]:
    # Without indents, which an edit changes when it wraps lines in a block.
    old, new = ([line.strip() for line in split_lines(text)] for text in (before, after))
    origins, numbers, last = line_origins(old, new), [], -1
    kept = set(origins.values())
    for index in range(len(new)):
        rewritten = last + 1 < len(old) and last + 1 not in kept
        last = origins.get(index, last + rewritten)
        numbers.append(max(last, 0) + 1)
    return numbers
