"""Sort the host's trace events into steps, input waits, pipeline work and the model's work."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from workbench.diagnostics.spans import TimeSpan
from workbench.diagnostics.stages import iterator_stage, operation_stage
from workbench.diagnostics.xplane import Event, Plane
from workbench.runtime.tracing import INPUT_WAIT_EVENT


class _Role(Enum):
    STEP = auto()
    MARKED_WAIT = auto()
    FETCH = auto()
    ITERATOR = auto()
    MAP_FUNCTION = auto()
    EXECUTOR = auto()
    DISPATCH = auto()
    EAGER_CALL = auto()
    EAGER_KERNEL = auto()
    OPERATION = auto()
    XLA_PROGRAM = auto()
    OTHER = auto()


_ROLES_BY_PREFIX = {
    INPUT_WAIT_EVENT: _Role.MARKED_WAIT,
    "IteratorGetNextOp": _Role.FETCH,
    "IteratorGetNextAsOptionalOp": _Role.FETCH,
    "Iterator::": _Role.ITERATOR,
    "InstantiatedCapturedFunction::": _Role.MAP_FUNCTION,
    "ExecutorState::Process": _Role.EXECUTOR,
    "CpuExecutable::Execute": _Role.XLA_PROGRAM,
    "EagerLocalExecute: ": _Role.EAGER_CALL,
    "EagerKernelExecute": _Role.EAGER_KERNEL,
    "EagerExecute": _Role.DISPATCH,
    "TFE_Py_": _Role.DISPATCH,
}
_OPERATION_NAME = re.compile(r"([^:]*):([\w>]+)")
# Operations that contain others, or wait for them, and do no arithmetic of their own.
_CONTAINERS = re.compile(
    r"__inference|PartitionedCall|RemoteCall|^(Stateless)?(While|If|Case)$|Xla(Run|Launch|Compile)"
    r"|Iterator|Optional|Dataset|^_?(Host)?(Send|Recv)$"
)


@dataclass
class HostEvents:
    steps: list[TimeSpan] = field(default_factory=list)
    marked_waits: list[TimeSpan] = field(default_factory=list)
    fetches: list[TimeSpan] = field(default_factory=list)
    dispatch: list[TimeSpan] = field(default_factory=list)  # inside TensorFlow's runtime
    operations: list[tuple[TimeSpan, str, str]] = field(default_factory=list)  # with name and kind
    xla_programs: list[TimeSpan] = field(default_factory=list)
    pipeline: list[TimeSpan] = field(default_factory=list)
    stage_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    iterators: set[str] = field(default_factory=set)
    eager_operations: int = 0
    batch_size: int | None = None


@dataclass(slots=True)
class _Open:
    """An event that the following events of its thread may lie inside."""

    end: float
    in_pipeline: bool
    in_operation: bool
    eager_kind: str | None = None  # an eager kernel is named only by the call around it
    stage: str | None = None  # charged with this event's time, less that of the events inside


def read_host_events(planes: Iterable[Plane]) -> HostEvents:
    found = HostEvents()
    for plane in planes:
        _PlaneReader(plane, found).read()
    return found


class _PlaneReader:
    def __init__(self, plane: Plane, found: HostEvents) -> None:
        self.plane, self.found = plane, found
        self.threads = list(plane.lines())
        # Stats are slow to read, so one event of each name speaks for all of them.
        examples = {event.name: event for _, events in self.threads for event in events}
        self.roles = {name: self._role(event) for name, event in examples.items()}
        # Without a thread pool of its own, the pipeline's operations run among the model's.
        # Only the id of the function call that they belong to then tells them apart.
        self.map_calls: set[str | None] = set()
        if not any(name.startswith("tf_data_private") for name, _ in self.threads):
            self.map_calls = {
                plane.stats(event).get("id")
                for _, events in self.threads
                for event in events
                if self.roles[event.name][0] is _Role.MAP_FUNCTION
            }

    def read(self) -> None:
        for thread, events in self.threads:
            stack = [_Open(float("inf"), thread.startswith("tf_data"), False)]
            for event in events:
                while event.start >= stack[-1].end:
                    stack.pop()
                stack.append(self._record(event, stack[-1]))

    def _role(self, event: Event) -> tuple[_Role, str, str]:
        """The event's role, and its name and kind where it is an operation or an iterator."""
        for prefix, role in _ROLES_BY_PREFIX.items():
            if event.name.startswith(prefix):
                return role, event.name, re.split("::|: ", event.name)[-1].partition("[")[0]
        if match := _OPERATION_NAME.fullmatch(event.name):
            name, kind = match.groups()
            return _Role.DISPATCH if _CONTAINERS.search(kind) else _Role.OPERATION, name, kind
        stats = self.plane.stats(event)
        if "step_num" in stats:
            return _Role.STEP, "", ""
        if "hlo_op" in stats and not event.name.startswith(("while", "call", "conditional")):
            return _Role.OPERATION, event.name, f"XLA {event.name.partition('.')[0]}"
        return _Role.OTHER, "", ""

    def _record(self, event: Event, parent: _Open) -> _Open:
        found, span, seconds = self.found, (event.start, event.end), event.end - event.start
        role, name, kind = self.roles[event.name]
        this = _Open(event.end, parent.in_pipeline, parent.in_operation, parent.eager_kind)
        if parent.in_operation:  # such as the eager operations inside a tf.py_function
            return this
        if parent.stage:
            found.stage_seconds[parent.stage] -= min(event.end, parent.end) - event.start

        if role is _Role.STEP:
            found.steps.append(span)
        elif role is _Role.MARKED_WAIT:
            found.marked_waits.append(span)
        elif role is _Role.FETCH:
            found.fetches.append(span)
        elif role is _Role.ITERATOR:
            this.in_pipeline, this.stage = True, iterator_stage(kind)
            found.iterators.update(re.findall(r"::(\w+)", name))
            if this.stage:
                found.stage_seconds[this.stage] += seconds
            if this.stage == "read":
                found.pipeline.append(span)
            if kind == "Root" and found.batch_size is None:
                size = re.match(r"\[(\d+)", self.plane.stats(event).get("shapes", ""))
                found.batch_size = int(size[1]) if size else None
        elif role is _Role.EAGER_CALL:
            this.eager_kind = None if _CONTAINERS.search(kind) else kind
        elif role is _Role.EAGER_KERNEL and this.eager_kind:
            role, name, kind = _Role.OPERATION, "", this.eager_kind
        elif role is _Role.EXECUTOR and self.map_calls and not this.in_pipeline:
            this.in_pipeline = self.plane.stats(event).get("id") in self.map_calls

        if role is _Role.OPERATION:
            this.in_operation = True
            if this.in_pipeline:
                found.stage_seconds[operation_stage(name, kind)] += seconds
                found.pipeline.append(span)
            else:
                found.operations.append((span, name, kind))
        elif role is _Role.XLA_PROGRAM and not this.in_pipeline:
            found.xla_programs.append(span)
        elif role in (_Role.DISPATCH, _Role.EXECUTOR) and not this.in_pipeline:
            found.dispatch.append(span)
            found.eager_operations += name == "EagerExecute"
        return this
