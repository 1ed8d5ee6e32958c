"""Changes a call's number, such as a learning rate, at the place where the user set it."""

import ast
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from workbench.edit import flow
from workbench.edit.arguments import set_arguments, written
from workbench.edit.config_entries import entries_in
from workbench.edit.names import Names
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.code import Call, Obstacle, Site
from workbench.outline.job import JobFacts

_SHOWING = ("builtins.print", "logging.info", ".info", ".debug")


class NumberEdit:
    """An edit of one argument, at the outermost place that feeds only it and what may follow it.

    Attributes:
        label: What the user calls the number at its outermost place.
        all_uses: Whatever uses that place, or may.
    """

    def __init__(self, patches: Patches, job: JobFacts, call: Call, name: str) -> None:
        self._patches, self._job, self._call, self._name = patches, job, call, name
        names, self._old = patches.names, call.arguments.get(name)
        self._node = patches.call(call.site, call.name, f"Change this call's {name} by hand.")[1]
        self._given = written(self._node, call, name)
        self._chain = flow.sources(names, self._given, call.stack, self._old)
        self._container = max(reversed(self._chain), key=lambda x: len(x[1]), default=(None, ()))
        labels = [keys[-1] if keys else getattr(node, "id", "") for node, keys in self._chain]
        self.label = next(filter(None, reversed(labels)), "")
        self.all_uses = flow.Uses()
        if self._chain:
            self._lookalikes = self._uses(flow.lookalikes(names, self._chain), ()).ends
            self.all_uses = self._uses([self._chain[-1][0]], self._chain[-1][1])
            self.all_uses.ends += self._lookalikes

    def make(self, value: float, follows: Callable[[flow.Use], bool] | None = None) -> set[ast.AST]:
        """Make the edit, and return the expressions whose values change with it."""
        patches, names = self._patches, self._patches.names
        if self._given is None:
            set_arguments(patches.of(self._node), self._node, self._call, {self._name: value})
            return set()

        def harmless(use: flow.Use) -> bool:
            return use.node is self._given or is_shown(names, use) or bool(follows and follows(use))

        contained = self._chain.index(self._container) if self._container[1] else len(self._chain)
        for at, (source, keys) in reversed(list(enumerate(self._chain))):
            uses = self._uses([source], keys)
            ends = uses.ends + (self._lookalikes if at >= contained else [])
            if (keys and at != contained) or not all(map(harmless, ends)):
                continue
            _check_not_from_outside(patches, self._job, self._container, self._old)
            # A file overrides a default in the code, and code may override a file.
            from_file = keys and (at < len(self._chain) - 1 or not uses.overwritten)
            if from_file and _set_in_config(patches, keys, self._old, value):
                return uses.reached | {use.node for use in ends}
            is_other = isinstance(source, ast.Constant) and source.value != self._old
            binds = any(isinstance(each, ast.NamedExpr) for each in ast.walk(source))
            if not (keys or binds or (at and (uses.overwritten or is_other))):
                patches.replace(source, repr(value))
                return uses.reached
        raise Obstacle(f"Change this call's {self._name} by hand.", self._call.site)

    def _uses(self, starts: list[Any], keys: flow.Keys) -> flow.Uses:
        names = self._patches.names

        def stops(call: ast.Call, parameter: str) -> bool:
            """Tell whether it is this argument, in this call or in another of the same function."""
            same = names.called(call) == names.called(self._node)
            return call is self._node or (same and parameter == self._name)

        return flow.uses(names, starts, keys, stops)


def is_shown(names: Names, use: flow.Use) -> bool:
    return names.called(use.call) in _SHOWING


def _check_not_from_outside(patches: Patches, job: JobFacts, container: Any, old: Any) -> None:
    """Refuse to edit around a value that the command line or the environment gives."""
    names, (root, keys) = patches.names, container
    if not keys:
        return
    site, origin = names.file_of(root).site(root), names.qualified(root)
    where = "in args=, or after -- on the command line"
    if origin.startswith("os."):
        raise Obstacle(f"The value comes from the environment. Set {keys[0]} to another.", site)
    if origin == "sys.argv":
        raise Obstacle(f"The value is the script's argument {keys[0]}. Change it {where}.", site)
    if not (flag := flow.flag_for(names, root, keys)):
        return
    spellings = [str(getattr(each, "value", "")) for each in flag.args]
    if callee(flag) != "add_argument":
        spellings = [f"--{keys[0]}", f"-{keys[0]}"]
    words = [word.partition("=")[0] for word in job.argv if word.strip("-")]
    for spelling in spellings:
        shortened = any(word.startswith("--") and spelling.startswith(word) for word in words)
        if shortened or not spelling.startswith("-") or {spelling, f"{spelling}{old}"} & {*words}:
            advice = f"The value is given as {spelling}. Pass {spelling} another one {where}."
            raise Obstacle(advice, names.file_of(flag).site(flag))


def _set_in_config(patches: Patches, keys: flow.Keys, old: Any, new: float) -> bool:
    """Change the entry that has these keys and this value, in the files that the script read."""
    entries = [(file, x) for file, text in patches.configs.items() for x in entries_in(file, text)]
    # The script may keep a part of a file, or a file in a part of its settings.
    found = [(f, x) for f, x in entries if flow.end_alike(x.keys, keys)]
    found = [(f, x) for f, x in found if x.keys == keys] or found
    if not (found := [(f, x) for f, x in found if x.keys and x.value == old]):
        return False
    sites = [Site(f, patches.configs[f].count("\n", 0, x.span[0]) + 1) for f, x in found]
    if sites[1:]:
        places = " and ".join(map(str, sites))
        advice = f"{keys[-1]} is {old} at {places}. Change the one that training uses, by hand."
        raise Obstacle(advice, sites[-1])
    # Not as 1e-05, which YAML reads as a string.
    patches.config_edits[found[0][0]][found[0][1].span] = format(Decimal(repr(new)), "f")
    return True
