from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.threads import GROUP, MOST_THREADS, automatic
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline

OPTION = "threading.private_threadpool_size"


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_options({OPTION: value}, usual=0)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    yield from automatic("data_threads", outline, found, found.input_cost, found.input_bound)
    yield Proposal({"data_threads": 0}, 0.1 * found.input_cost)
    if (share := found.stages("read")) > 0.15:
        # A reader that waits holds a thread, and the shared pool has one for each core.
        more = {"data_threads": min(4 * outline.job.hardware.cores, MOST_THREADS)}
        yield Proposal(more, 0.5 * share * found.input_cost, depends_on=("num_parallel_calls",))


KNOB = Knob(
    "data_threads",
    GROUP,
    Integer(0, MOST_THREADS),
    0,
    Card(
        does="Gives tf.data its own pool of this many threads. 0 shares TensorFlow's.",
        helps="Input work delays the step's own threads. Published: 1.5x.",
        backfires="Too few starve the step.",
    ),
    read=lambda outline: outline.data_options.get(OPTION, 0),
    check=needs.tf_data,
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    position=3,
)
