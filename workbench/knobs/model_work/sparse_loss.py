from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

DENSE = "categorical_crossentropy"
MANY_CLASSES = 100
LABEL_SECONDS = 2e-9  # about what a step spends on each entry of a one-hot label


def check(job: JobFacts) -> None:
    needs.fit_call(job)
    if not (job.train.one_hot and job.compile and job.calls_ending(".to_categorical")):
        raise Obstacle("This fit gets no labels from to_categorical.")
    if job.calls_of(".compile")[1:] or job.calls_ending("load_model"):
        raise Obstacle(
            "Another model, or another compile, may get these labels too.", job.compile.site
        )
    given, made = job.compile.arguments, job.calls_ending(".CategoricalCrossentropy")
    if given.get("loss") != DENSE and (len(made) != 1 or "label_smoothing" in made[0].arguments):
        raise Obstacle("Only plain categorical cross-entropy has a sparse form.", job.compile.site)
    metrics = given.get("metrics") or ()
    if not (isinstance(metrics, tuple) and {*metrics} <= {"accuracy", "acc"}):
        raise Obstacle("Give these metrics their sparse forms by hand.", job.compile.site)


def apply(outline: Outline, value: bool) -> Outline:
    job = outline.job
    assert job.compile
    if job.compile.arguments.get("loss") == DENSE:
        loss = CallEdit(job.compile, {"loss": f"sparse_{DENSE}"}, literals=("loss",))
    else:
        sparse = "keras.losses.SparseCategoricalCrossentropy"
        loss = CallEdit(job.calls_ending(".CategoricalCrossentropy")[0], function=sparse)
    labels = job.calls_ending(".to_categorical")
    return outline.with_call_edits(
        loss, *(CallEdit(x, unwraps=True, result="labels") for x in labels)
    )


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    train = outline.job.train
    if train.one_hot and train.one_hot >= MANY_CLASSES and train.batch_size and found.step_seconds:
        share = min(0.5, LABEL_SECONDS * train.one_hot * train.batch_size / found.step_seconds)
        reason = (
            f"Each one-hot label is a row of {train.one_hot:,} numbers; this knob uses one class "
            "number and the sparse loss instead."
        )
        yield Proposal({"sparse_loss": True}, share * found.stepping_share, reason)


KNOB = Knob(
    "sparse_loss",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Removes to_categorical, and gives class numbers to the sparse loss.",
        helps="Thousands of classes, as in predicting words. It also frees the labels' memory.",
        backfires=(
            "Refused where other code reads the one-hot labels, or the model is saved, since its "
            "loss would differ."
        ),
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.ROUNDS,
    position=6,
)
