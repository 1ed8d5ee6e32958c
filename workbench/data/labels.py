"""What the labels of a list mean, and whether they are classes at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from workbench.data.catalog import OTHER_JOBS, first_few, words_of
from workbench.errors import WorkbenchError

SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
NO_NUMBER = re.compile(r"NA|NaN|nan|NULL|null|None|-|[Nn]/[Aa]")
# Three digits after the mark may be thousands, so 1,000 is not among these.
WHOLE_NUMBER = re.compile(r"[0-9]{1,15}[.,](0{1,2}|0{4,30})|[0-9][.,][0-9]{1,30}[Ee]\+[0-9][0-9]")
NUMBER = re.compile(r"[-+\u2212]?[$€£]?(\d[\d.,]*|\.\d+)([Ee][-+]?\d+)? ?(%|°|[a-z]{1,2})?")
FRACTION = re.compile(r"\.\d*[1-9]|,(?!\d{3}\b)\d*[1-9]|[Ee]-")
MEASURED = frozenset(
    {"age", "angle", "count", "depth", "distance", "height", "length", "price", "score", "speed"}
    | {"steering", "temperature", "weight", "width"}
)
TAG_MARK = re.compile(r"[,;|+/]")


def spellings(labels: Collection[str]) -> dict[str, str]:
    """The class that each label stands for, or "" for a missing one.

    Text stays as typed. Only in a column of numbers is NA a gap, and 3.0 the class 3.
    """
    classes = {label: "" if SPREADSHEET_ERROR.fullmatch(label) else label for label in labels}
    typed = [label for label in classes.values() if label and not NO_NUMBER.fullmatch(label)]
    numbers = [label for label in typed if NUMBER.fullmatch(label)]
    if len(numbers) < 2 or 2 * len(numbers) <= len(typed):
        return classes
    has_fractions = any(FRACTION.search(n) and not _whole(n) for n in numbers)
    for label in labels:
        if NO_NUMBER.fullmatch(label):
            classes[label] = ""
        elif (whole := _whole(label)) and not has_fractions:
            classes[label] = whole
    return classes


def _whole(label: str) -> str:
    """Return a whole number that a spreadsheet wrote as 3.0, 3,00 or 3.0E+00 as "3", else ""."""
    if WHOLE_NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return ""


def check_labels(file: str, column: str, counts: Counter[str]) -> list[str]:
    """Refuses measurements. Returns notes on labels that may not be what they seem."""
    names, rows = list(counts), counts.total()
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    unique = rows >= 10 and len(names) >= 0.9 * rows
    if len(numbers) >= 0.9 * len(names):
        fractions = any(map(FRACTION.search, numbers))
        if fractions or unique or MEASURED.intersection(words_of(column)):
            what = (
                f"The labels in {file} look like measurements, not classes: {rows:,} rows have "
                f"{len(names):,} values, such as {first_few(numbers[:3])}."
            )
            if unique or len(names) > 20 or len(names) > max(5, rows / 2):
                raise WorkbenchError(
                    f"{what} {OTHER_JOBS} If they are classes, list them in class_names=."
                )
            return [f"{what} Each value counts as a class. {OTHER_JOBS}"]
    if tagged := _with_several_tags([name for name in names if not NUMBER.fullmatch(name)], names):
        return [
            f"Labels such as {first_few(tagged[:2])} look like several tags per picture, and each "
            f"combination counts as a class. {OTHER_JOBS}"
        ]
    if unique:
        return [
            f"Nearly every picture has a label of its own, like a caption or an ID. {OTHER_JOBS}"
        ]
    return _likely_slips(names)


def _with_several_tags(texts: list[str], names: list[str]) -> list[str]:
    """Return labels made of tags, which recur in any order, unlike "golden retriever"."""
    if listed := [text for text in texts if re.fullmatch(r"[\[({]['\"].*,.*[\])}]", text)]:
        return listed
    marked = any(map(TAG_MARK.search, texts))
    for pattern in (TAG_MARK, re.compile(" ")) if marked else (re.compile(" "),):
        tags = {name: [tag.strip(" []()") for tag in pattern.split(name)] for name in names}
        uses = Counter(tag for each in tags.values() for tag in set(each))
        several = [text for text in texts if 1 < len(set(tags[text])) == len(tags[text])]
        recombined = [text for text in several if all(uses[tag] > 1 for tag in tags[text])]
        firsts = {each[0] for each in tags.values()}
        moves = any(tag in firsts for text in recombined for tag in tags[text][1:])
        if moves and 2 * len(recombined) >= len(several):
            return recombined
    return []


def _likely_slips(names: list[str]) -> list[str]:
    notes = []
    plain = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names}
    uses = Counter(plain.values())
    if alike := sorted(name for name in names if uses[plain[name]] > 1):
        notes.append(
            f"The labels {first_few(alike)} differ only in case or by a full stop, and count as "
            "separate classes."
        )
    words = [name for name in names if not NUMBER.fullmatch(name)]
    if 0 < len(words) < len(names) / 2:
        notes.append(f"The labels are numbers, except {first_few(words)}; each counts as a class.")
    elif gaps := [name for name in names if NO_NUMBER.fullmatch(name)]:
        notes.append(f"{first_few(gaps)} counts as a class. Only an empty cell is a missing label.")
    return notes
