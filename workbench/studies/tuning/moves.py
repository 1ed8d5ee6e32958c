"""The changes that a search may try, and how promising each looks for the diagnosed job."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.knobs import augmenting, reading
from workbench.knobs import input as input_pipeline
from workbench.knobs.checklist import Checklist
from workbench.knobs.knob import Config, Knob, Trait
from workbench.knobs.of_model import YOURS
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import same
from workbench.measure.results import Comparison
from workbench.outline.outline import Outline

ON_INPUT = (input_pipeline.GROUP, reading.GROUP, augmenting.GROUP)
LEAST_INPUT_COST = 0.03  # anything smaller is within the diagnosis's own noise
LIKELY, DOMINANT = 0.07, 0.5  # of the time saved
PAID_WELL = 1.15


@dataclass(frozen=True)
class Permissions:
    allowed: frozenset[str]  # knobs that may change learning
    pinned: frozenset[str]
    values: Mapping[str, Sequence[Any]]  # that the user asked to have tried
    named: frozenset[str]  # allowed one by one, and so tried even where no usual move has them
    exact: bool = False  # whether results must stay identical

    @classmethod
    def of(
        cls, checklist: Checklist, allow: Any, pin: Any, inexact: Trait = Trait.NONE
    ) -> "Permissions":
        """Read `tune`'s arguments. With `inexact` traits, results must stay identical."""
        if inexact and allow:
            raise WorkbenchError(
                "exact=True keeps results identical, so it allows no knob that changes them. "
                "Leave one of the two out."
            )
        values = {}
        if isinstance(allow, Mapping):
            for name, each in allow.items():
                asked = each if isinstance(each, list | tuple | range) else [each]
                values[name] = [checklist[name].accept(value) for value in asked]
        everything = [knob.name for knob in checklist if knob.group != YOURS]
        listed = allow if isinstance(allow, list | tuple | set) else [allow]
        if wants_all := allow is True or "all" in listed:
            allow = [name for name in listed if name not in (True, "all")]
        named = frozenset(_names(checklist, "allow", allow))
        allowed = named.union(everything) if wants_all else named
        pinned = set(_names(checklist, "pin", pin))
        if inexact:
            pinned |= {k.name for k in checklist if k.traits & inexact or k.card.changes_learning}
        return cls(allowed, frozenset(pinned), values, named, bool(inexact))

    def with_everything(self, checklist: Checklist) -> "Permissions":
        """Return the permissions that allow=True would give."""
        return replace(self, allowed=self.allowed | {k.name for k in checklist if k.group != YOURS})

    def permits(self, knob: Knob) -> bool:
        """Whether a knob may be tried.

        The user's own are, since the loss check tells what they do.

        Their switches are not: one may overwrite or delete something, and 0 may be one too.
        """
        is_quantity = knob.group == YOURS and type(knob.default) in (int, float) and knob.default
        harmless = bool(is_quantity) or not knob.card.changes_learning
        return knob.name not in self.pinned and (harmless or knob.name in self.allowed)


def moves_from(
    config: Config,
    checklist: Checklist,
    outline: Outline,
    found: Findings,
    permissions: Permissions,
) -> list[Proposal]:
    """Return the knobs' own proposals and the user's, the most promising first.

    `config` holds the values that really apply.
    """
    on = found.knobs_on | {name for name, value in config.items() if value}
    cost = max(found.input_cost, LEAST_INPUT_COST)
    found = replace(found, input_cost=cost, config=config, knobs_on=on)
    cores = outline.job.hardware.cores
    moves = []
    for move in (
        *checklist.propose(outline, found),
        *_own_moves(checklist, found, cores, permissions),
    ):
        values = checklist.accept({k: v for k, v in move.knobs.items() if k in checklist})
        knobs = {name: value for name, value in values.items() if not same(config[name], value)}
        if knobs and all(permissions.permits(checklist[name]) for name in knobs):
            # What is left of a group is worth that much less.
            saving = move.saving * len(knobs) / len(move.knobs)
            moves.append(replace(move, knobs=knobs, saving=saving))
    return sorted(moves, key=lambda move: -move.saving)


def likely_together(
    moves: Sequence[Proposal], checklist: Checklist, is_usable: Callable[[Proposal], bool]
) -> Proposal | None:
    """Join the likely moves into one, if there are several.

    Those of one group would overlap.
    """
    knobs: dict[str, Any] = {}
    largest: dict[str, int] = {}
    groups: list[str] = []
    joined: list[Proposal] = []
    for move in moves:
        if any(_are_related(each, move) for each in joined):
            continue  # it would share the credit for the other's gain, and hide its own loss
        group = checklist[next(iter(move.knobs))].group
        group = input_pipeline.GROUP if group in ON_INPUT else group
        likely = move.reason and move.saving >= LIKELY and group not in groups
        if (
            likely
            and not knobs.keys() & move.knobs
            and is_usable(Proposal(knobs | {**move.knobs}, 0))
        ):
            knobs |= move.knobs
            largest |= move.largest
            groups.append(group)
            joined.append(move)
        elif not knobs:
            return None  # the most promising move comes first, even if it must go alone
    return Proposal(knobs, 1.0, largest=largest) if len(groups) > 1 else None


def _are_related(one: Proposal, other: Proposal) -> bool:
    return bool(one.knobs.keys() & other.depends_on or other.knobs.keys() & one.depends_on)


def parts_of(move: Proposal) -> list[Proposal]:
    """Propose each knob of a group that has lost, since one of them may hide another's gain."""
    saving = move.saving / len(move.knobs)
    parts = [replace(move, knobs={name: x}, saving=saving) for name, x in move.knobs.items()]
    return parts if parts[1:] else []


def larger_values(move: Proposal, result: Comparison, checklist: Checklist) -> list[Proposal]:
    """Propose larger values for a count that has paid well."""
    if result.speedup is None or result.speedup < PAID_WELL:
        return []
    moves = []
    for name, value in move.knobs.items():
        is_count = type(value) is int and value > 1 and checklist[name].group != YOURS
        if is_count and (count := min(4 * value, move.largest.get(name, 4 * value))) > value:
            with contextlib.suppress(WorkbenchError):  # out of range
                larger, saving = checklist[name].accept(count), (1 - 1 / result.speedup) / value
                moves.append(Proposal({name: larger}, saving, largest=move.largest))
    return moves


def _own_moves(
    checklist: Checklist, found: Findings, cores: int, permissions: Permissions
) -> Iterator[Proposal]:
    config = found.config
    for knob in checklist:
        values = permissions.values.get(knob.name)
        if values is None and knob.group == YOURS:
            values = _neighbours(config[knob.name], cores)
        if values is None and knob.name in permissions.named:
            values = getattr(knob.values, "options", None) or _neighbours(config[knob.name], 1)
        on_input = knob.name.startswith("dataset.") or knob.group in ON_INPUT
        share = 0.5 if knob.group == YOURS else 0.1
        for value in values or ():
            with contextlib.suppress(WorkbenchError):  # a neighbour may be out of range
                cost = found.input_cost if on_input else found.step_cost
                yield Proposal({knob.name: knob.accept(value)}, share * cost)


def _neighbours(value: Any, cores: int) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int) and value >= 0:
        return [max(4 * value, 2 * cores), *([value // 2] if value > 1 else [])]
    return [value / 2, value * 2] if isinstance(value, float) and value else []


def _names(checklist: Checklist, argument: str, names: Any) -> list[str]:
    if isinstance(names, str):
        names = [names]
    if not isinstance(names or (), list | tuple | set | frozenset | Mapping):
        raise WorkbenchError(f"{argument} takes a list of knobs' names. Received: {names!r}.")
    return [checklist[name].name for name in names or ()]
