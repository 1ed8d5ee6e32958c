from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.pipelines import TRAIN_EXAMPLES
from workbench.knobs.schedules import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Code
from workbench.outline.outline import Outline, Statement
from workbench.outline.stages import Stage

PROGRESS = '''\
def progress(examples_seen, ramp_epochs):
    """From 0 to 1 over the first `ramp_epochs`."""
    seen = tf.cast(examples_seen, tf.float32)
    return tf.minimum(1.0, (seen + 1) / (ramp_epochs * TRAIN_EXAMPLES + 1))'''
SHRINK = '''\
def shrink(ramp_epochs, index, batch):
    """Half the size, then three quarters, then all of it."""
    images, labels = batch
    share = 0.5 + 0.25 * tf.floor(2 * progress(index * BATCH_SIZE, ramp_epochs))
    size = tf.cast(share * INPUT_SHAPE[:2], tf.int32)
    return tf.cast(tf.image.resize(images, size), images.dtype), labels'''
PASSES_OVER = '''\
def passes_over(count):
    """The first `count` examples, shuffled, without end."""'''
SMALLER_PASSES_FIRST = """\
for part in (2, 4) if ramp_epochs else ():
    earlier = passes_over(TRAIN_EXAMPLES // part + 1).take(ramp_epochs * TRAIN_EXAMPLES // 2)
    dataset = earlier.concatenate(dataset)"""


def apply(outline: Outline, value: str) -> Outline:
    outline = replace(outline, ramps=True)
    if value == "sampling":
        return _more_and_more_examples(outline)
    outline = outline.with_statement(Statement("helpers", PROGRESS))
    if value == "augmentation":
        return _stronger_and_stronger(outline)
    function = "functools.partial(shrink, ramp_epochs)"
    return replace(outline, any_image_size=True).with_stages(
        Stage("enumerate", role="shrink"),
        Stage("map", name=function, role="shrink", definition=SHRINK, chained=True),
    )


def _more_and_more_examples(outline: Outline) -> Outline:
    def file_of_its_own(cache: Stage) -> Stage:
        if not (file := cache.arguments.get("filename")):
            return cache
        return cache.with_arguments(filename=Code(file.text.replace("examples", "{count}")))

    if outline.stage("read shards"):
        outline = outline.with_stages(Stage("take", {"count": Code("count")}, role="sample"))
        outline = outline.with_each(
            "shuffle shards", lambda s: s.with_arguments(reshuffle_each_iteration=False)
        )
    else:
        outline = outline.with_each(
            "source", lambda s: s.with_arguments(files=Code("TRAIN_FILES[:count]"))
        )
    passes = Stage(
        "passes",
        {"count": TRAIN_EXAMPLES},
        "passes_over",
        role="passes",
        definition=PASSES_OVER,
        after=SMALLER_PASSES_FIRST,
    )
    return outline.with_each("cache", file_of_its_own).with_stages(passes)


def _stronger_and_stronger(outline: Outline) -> Outline:
    roles = [stage.role for stage in outline.train]
    seen = "index * BATCH_SIZE" if roles.index("batch") < roles.index("augment") else "index"

    def ramped(stage: Stage) -> Stage:
        if not stage.transform:
            return stage
        transform = replace(
            stage.transform,
            expression=stage.transform.expression.replace("{seed}", "{seed}, strength"),
            first_line=f"strength = progress({seen}, ramp_epochs)",
            parameters=("ramp_epochs",),
        )
        return replace(stage, transform=transform)

    return outline.with_each("augment", ramped)


KNOB = Knob(
    "progressive",
    GROUP,
    OneOf((False, "sampling", "augmentation", "resizing")),
    False,
    Card(
        does=(
            "Spends the first half of the epochs working up from a quarter of the data, from no "
            "augmentation, or from half the image size. A toggle times only the final phase, so "
            "compare with race()."
        ),
        helps="Early epochs learn coarse features, for which less is enough.",
        backfires="Accuracy can dip at each change. Only resizing makes a step cheaper, and "
        "XLA compiles for each size.",
        changes_learning=True,
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["progressive"] == "augmentation"
                and (k["augment"] != "full" or k["augment_on"] == "device")
            ),
            "progressive='augmentation' needs augment='full', with augment_on='images' or "
            "'batches'.",
        ),
        Conflict(
            lambda k, job: k["progressive"] == "resizing" and job.model.fixed_size,
            "progressive='resizing' needs a model that takes any size: keras.Input((None, None, "
            "3)).",
        ),
    ),
    traits=Trait.ONE_DEVICE,
    held={Purpose.INFERENCE: False},
    position=3,
)
