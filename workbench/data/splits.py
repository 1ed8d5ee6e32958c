"""Tells which folders are splits and which are classes."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from workbench.data.catalog import Pictures, first_few, words_of

# The validation roles are in order of preference.
ROLES = {
    "train": "train(ing|val)?|trn|labell?ed",
    "val": "val|valid|validation|validate|holdout",
    "dev": "dev",
    "eval": "eval|evaluation",
    "test": "test(ing)?|tst",
}
VALIDATION_ROLES = tuple(ROLES)[1:]
ROLE_WORD = re.compile(
    f"(?:{'|'.join(f'(?P<{role}>{words})' for role, words in ROLES.items())})"
    "(?:set|data|dataset|ds|images|imgs)?"
)
# Subfolders that say when or how pictures were collected, and not what they show.
COLLECTION = re.compile(
    r"\D{0,10}(19|20)\d\d([-_.]?\d\d){0,2}|images?|masks?|jpe?g|png|raw"
    r"|(batch|part|day|session|cam|camera|video|clip|scene|patient|run)[-_ ]?\d+",
    re.I,
)
PART = re.compile(r"(fold|split|part|set)[-_ ]?\d+", re.I)
MOST_SPLITS = 8


@dataclass(frozen=True)
class Listing:
    folder: str
    groups: Pictures  # all pictures under each of its folders that has any
    loose: list[str]  # the pictures beside those folders

    @property
    def size(self) -> int:
        return sum(map(len, self.groups.values()))

    @property
    def is_nested(self) -> bool:
        return self.size > len(self.loose)


@dataclass(frozen=True)
class Splits:
    train: Listing
    validation: Pictures = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def split_role(name: str) -> str:
    """Return the split that a name stands for: a key of ROLES, or "".

    The last such word counts, as a data set's own name comes first.
    """
    matches = filter(None, map(ROLE_WORD.fullmatch, reversed(words_of(name))))
    return next((str(match.lastgroup) for match in matches), "")


def best_validation(names: Iterable[str]) -> str | None:
    """Of these splits, the one that is named best for validating."""
    named = [name for name in names if split_role(name) in VALIDATION_ROLES]
    return min(named, key=lambda name: VALIDATION_ROLES.index(split_role(name)), default=None)


def find_splits(top: Listing, inner: dict[str, Listing], are_classes: bool) -> Splits:
    """Find the splits among the folders of `top`, each of which is listed in `inner`.

    Splits are folders with the same subfolders, unless the user says that they `are_classes`. Names
    give them their roles, and decide where the structure fits both readings.
    """
    nested = {name: listing for name, listing in inner.items() if listing.is_nested}
    for name, listing in nested.items():
        if split_role(name) != "train" and _repeats_its_siblings(name, listing, top):
            return _beside_the_classes(name, top, inner, are_classes)
    if 2 * sum(map(_holds_splits, nested.values())) > len(top.groups):
        return _splits_inside_classes(top, nested)
    if are_classes:
        return Splits(top)

    named = [name for name in top.groups if split_role(name)]
    trains = [name for name in named if split_role(name) == "train"]
    with_classes = [name for name, listing in nested.items() if len(listing.groups) > 1]
    candidates = [name for name in trains if name in with_classes]
    candidates = candidates or [name for name in with_classes if name not in named]
    if trains and trains[0] not in candidates and len(named) >= max(2, len(top.groups) / 2):
        candidates = [name for name in candidates if name in trains]
        if not candidates:
            return Splits(inner[trains[0]])  # it has no classes, which the caller reports
    if not candidates and len(named) == len(top.groups):  # as with only val/ and test/
        candidates = with_classes
    if not candidates:
        return Splits(top)

    train = max(candidates, key=lambda name: nested[name].size)
    classes = nested[train].groups
    alike = [n for n in nested if n != train and _share_classes(classes, nested[n].groups)]
    if best_validation(alike):
        return _from_folders(train, alike, top, nested)
    if all(map(COLLECTION.fullmatch, classes)) and not best_validation(named):
        return Splits(top)
    if train in trains and len(top.groups) <= MOST_SPLITS:
        return _from_folders(train, alike, top, nested)
    if not alike or 2 * (len(alike) + 1) < len(top.groups):
        return Splits(top)
    if len(alike) < max(3, len(classes)) or all(map(PART.fullmatch, (train, *alike))):
        return _from_folders(train, alike, top, nested)
    note = (
        f"The classes' folders all hold {first_few(classes, 3)}. If those are the classes, "
        "pass one of the folders as the data."
    )
    return Splits(top, notes=[note])


def _share_classes(one: Collection[str], other: Collection[str]) -> bool:
    """Whether two folders share half their classes. A lone test/unknown shares none."""
    shared = {name.casefold() for name in one} & {name.casefold() for name in other}
    return 2 * len(shared) >= max(1, min(len(one), len(other)))


def _from_folders(train: str, alike: list[str], top: Listing, nested: dict[str, Listing]) -> Splits:
    others = [name for name in alike if split_role(name) != "train"]
    validation = best_validation(others) or max(others, key=lambda n: nested[n].size, default=None)
    notes = []
    if validation and not (split_role(train) and split_role(validation)):
        notes.append(
            f"{train!r} and {validation!r} hold the same subfolders, so they are read as training "
            "and validation splits. If they are classes, name them in class_names=."
        )
    if split_role(train) in VALIDATION_ROLES:
        notes.append(f"No folder is named for training, so training reads {train!r}.")
    unused = [name for name in top.groups if name not in (train, validation)]
    if unexpected := [name for name in unused if split_role(name) not in VALIDATION_ROLES]:
        notes.append(f"Training reads {train!r}, and not {first_few(unexpected)}.")
    classes = _spelled_like(nested[train].groups, nested[validation].groups) if validation else {}
    return Splits(nested[train], classes, notes)


def _spelled_like(train: Pictures, validation: Pictures) -> Pictures:
    spellings = {name.casefold(): name for name in train}
    classes: Pictures = {}
    for name, paths in validation.items():
        spelled = name if name in train else spellings.get(name.casefold(), name)
        classes.setdefault(spelled, []).extend(paths)
    return classes


def _repeats_its_siblings(name: str, listing: Listing, top: Listing) -> bool:
    repeated = [each for each in listing.groups if each in top.groups and each != name]
    if all(each.isdecimal() for each in (name, *repeated)):  # numbered clips in numbered classes
        return False
    return len(repeated) >= 2 and 2 * len(repeated) >= max(len(top.groups), len(listing.groups))


def _beside_the_classes(
    name: str, top: Listing, inner: dict[str, Listing], are_classes: bool
) -> Splits:
    """Find the splits where a folder repeats its siblings: a test split, or a second unpack."""
    rest = {each: paths for each, paths in top.groups.items() if each != name}
    inner_rest = {each: inner[each] for each in rest}
    found = find_splits(Listing(top.folder, rest, top.loose), inner_rest, are_classes)
    if split_role(name):
        return Splits(found.train, found.validation or inner[name].groups, found.notes)
    note = f"{os.path.join(top.folder, name)} repeats the folders beside it, and is left out."
    return Splits(found.train, found.validation, [note, *found.notes])


def _holds_splits(listing: Listing) -> bool:
    roles = [split_role(name) for name in listing.groups]
    return "train" in roles and all(roles)


def _splits_inside_classes(top: Listing, nested: dict[str, Listing]) -> Splits:
    """Collect the splits from inside each class's folder, as in cats/train and cats/test."""
    train, validation = dict(top.groups), {}
    for name, listing in nested.items():
        if _holds_splits(listing):
            parts = [paths for n, paths in listing.groups.items() if split_role(n) == "train"]
            train[name] = [path for paths in parts for path in paths]
            if best := best_validation(listing.groups):
                validation[name] = listing.groups[best]
    return Splits(Listing(top.folder, train, top.loose), validation)
