"""Changes the batch size, with all that must follow it and nothing else."""

import ast
import enum
import re
from typing import Any

from workbench.edit import flow
from workbench.edit.arguments import written
from workbench.edit.numbers import NumberEdit, is_shown
from workbench.edit.patch import Patches
from workbench.outline.code import Call, Obstacle
from workbench.outline.job import JobFacts

_BATCHING = (".batch", ".padded_batch", ".ragged_batch", ".rebatch")
_BUFFERS = (".shuffle", ".prefetch")
_SCHEDULES = "keras.optimizers.schedules."
_MODEL_PARTS = ("keras.layers.", "keras.Input", "keras.applications.", "keras.optimizers.")
_STEP_PARAMETER = re.compile(r"(\w+_)?steps(_\w+)?|save_freq|update_freq")
_SAYS_BATCH = re.compile(r"(?i)batch|(^|_)bs($|_)")


class Meaning(enum.Enum):
    """What another use of the batch size's number stands for."""

    BATCH = enum.auto()  # it may follow
    STEPS = enum.auto()  # a number of batches, which must follow
    OTHER = enum.auto()  # such as a layer's width, which must not
    UNKNOWN = enum.auto()


def set_batch_size(patches: Patches, job: JobFacts, calls: list[tuple[Call, int]]) -> None:
    """Give each of these calls its size. Refused unless the steps of an epoch follow."""
    names, followers = patches.names, set[ast.AST]()
    edit = _BatchEdit(patches, job, [call for call, _ in calls])
    for call, size in calls:
        followers |= edit.make(call, size)
        # A loader's result may be asked for its size.
        followers |= flow.uses(names, [patches.find(call.site, call.name)], ("batch_size",)).reached
    for name, data in (("steps_per_epoch", job.train), ("validation_steps", job.validation)):
        if (fit := job.fit) and fit.arguments.get(name):
            advice = f"Change the batch size and {name} together, by hand."
            given = written(patches.fit(job, advice)[1], fit, name)
            origin = given and flow.sources(names, given, fit.stack)[-1][0]
            # A length that equals the number of examples may be that of the examples.
            is_length = names.called(origin) == "builtins.len"
            if given not in followers and not (is_length and fit.arguments[name] != data.examples):
                raise Obstacle(advice, calls[0][0].site)


class _BatchEdit:
    def __init__(self, patches: Patches, job: JobFacts, resized: list[Call]) -> None:
        self._patches, self._names, self._job = patches, patches.names, job
        stages = [stage.call for stage in (*job.train.stages, *job.validation.stages)]
        made = [*stages, *job.model.layers, *filter(None, (job.compile, job.fit))]
        self._resized = {patches.find(each.site, each.name) for each in resized}
        self._captured = {patches.find(each.site, each.name) for each in made} - {None}
        # The functions that were running as the job was made, unlike those that training runs.
        frames = (patches.find(site, "") for each in made for site in each.stack)
        self._setting_up = {self._names.file_of(x).scope(x) for x in frames if x}

    def make(self, call: Call, size: int) -> set[ast.AST]:
        """Make the edit, and return the expressions whose values change with it."""
        edit = NumberEdit(self._patches, self._job, call, "batch_size")
        # If its author calls it the batch size, then so it is wherever it is used.
        allowed = {Meaning.BATCH, Meaning.STEPS}
        if _SAYS_BATCH.search(edit.label):
            allowed.add(Meaning.UNKNOWN)
        changed = edit.make(size, lambda use: self._meaning(use) in allowed)
        left = [use for use in edit.all_uses.ends if use.node not in changed]
        for use in left:
            meaning, site = self._meaning(use), self._names.file_of(use.node).site(use.node)
            if meaning is Meaning.UNKNOWN and self._runs_in_training(use.node):
                advice = f"{edit.label} may stand for the batch size here too. Change it by hand."
                raise Obstacle(advice, site)
            if meaning is Meaning.STEPS:
                sharing = (each for each in left if each.operand is use.operand)
                if any(
                    self._meaning(x) is not Meaning.STEPS and not is_shown(self._names, x)
                    for x in sharing
                ):
                    raise Obstacle("Change the batch size and these steps together, by hand.", site)
                self._patches.replace(use.operand, repr(size))
                changed.add(use.node)
        return changed

    def _meaning(self, use: flow.Use) -> Meaning:
        function, loop = self._names.called(use.call), self._job.step and self._job.step.loop
        counts = _STEP_PARAMETER.fullmatch(use.parameter) or function.startswith(_SCHEDULES)
        is_range = (
            function == "builtins.range" and loop and use.call and use.call.lineno == loop.line
        )
        if use.divides and (counts or is_range or function in (".take", ".skip")):
            return Meaning.STEPS
        if function in _BATCHING:  # one of the job's that keeps its size makes windows, say
            return Meaning.OTHER if use.call in self._captured - self._resized else Meaning.BATCH
        is_size = use.parameter in ("batch_size", "validation_batch_size")
        if (
            is_size
            or (function in _BUFFERS and use.parameter != "seed")
            or is_shown(self._names, use)
        ):
            return Meaning.BATCH
        is_other = use.call in self._captured or function.startswith(_MODEL_PARTS)
        return Meaning.OTHER if is_other else Meaning.UNKNOWN

    def _runs_in_training(self, node: Any) -> bool:
        file, step = self._names.file_of(node), self._job.step
        if (
            step
            and step.loop.file == file.file
            and step.loop.line <= node.lineno <= step.loop.end_line
        ):
            return True
        return file.scope(node) not in (file.tree, *self._setting_up)
