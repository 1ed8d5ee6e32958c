"""A script's examples are counted in its worker, as they go through the steps."""

from dataclasses import replace

import pytest

from tests.script_jobs.conftest import HEAD
from workbench.measure.epoch_arm import arm_for

# Of 250 examples, so that the last batch is short. Each case is a loop of its own.
LOOPS = """
x, y = x[:250], y[:250]
rows = tf.data.Dataset.from_tensor_slices((x, y))
model, optimizer = build(), keras.optimizers.SGD()
optimizer.build(model.trainable_weights)

def step(inputs, labels):
    with tf.GradientTape() as tape:
        loss = model.loss(labels, model(inputs))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

def compiled(kind=keras.Sequential, **arguments):
    other = kind([keras.Input((4,)), keras.layers.Dense(1)])
    other.compile("sgd", "mse", **arguments)
    return other

"""
CASES = {
    "several steps in a call": """
class Drawing(keras.Sequential):
    def train_step(self, batch):
        return {**super().train_step(batch), "drawn": tf.reduce_sum(next(own)[0])}

own = iter(rows.repeat().batch(7))
compiled(Drawing, steps_per_execution=3).fit(rows.filter(lambda *_: True).batch(64))
""",
    "numbered batches": """
for number, (inputs, labels) in rows.batch(64).enumerate():
    step(inputs, labels)
""",
    "slices for a traced step": """
traced = tf.function(step)
for start in range(0, 250, 64):
    traced(x[start : start + 64], y[start : start + 64])
""",
    "train_on_batch": """
for start in range(0, 250, 64):
    model.train_on_batch(x[start : start + 64], y[start : start + 64])
""",
}


def examples_in_an_epoch(bench, change=lambda plan: plan):
    with bench._session.working() as context:
        bench._session.refresh(context)
        arm = arm_for(change(bench._session.job.plan({}, context)), context.on_wait)
        with context.device_lock(timing=False):
            context.warm_up([arm])
            return arm.block(60).examples


def test_a_batch_size_that_never_arrives_is_not_counted(bench_for):
    bench = bench_for("""
        config = {"batch_size": 32}
        config.update(batch_size=2**5)
        build().fit(x, y, batch_size=config["batch_size"])
    """)

    def edited_in_vain(plan):
        script = plan.script
        text = script.text.replace('"batch_size": 32', '"batch_size": 128')
        assert text != script.text
        script = replace(script, texts={script.path: text})
        return replace(plan, config={**plan.config, "batch_size": 128}, script=script)

    assert examples_in_an_epoch(bench, edited_in_vain) == 256


@pytest.mark.parametrize("case", CASES)
def test_an_epoch_has_the_examples_that_were_trained_on(bench_for, case):
    assert examples_in_an_epoch(bench_for(CASES[case], head=HEAD + LOOPS)) == 250
