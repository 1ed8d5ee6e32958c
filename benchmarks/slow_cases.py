"""The slow programs in `scripts/slow`, each with the cause and the line to be named first."""

import re

CAUSES = {
    "dqn_predict": (
        (39, 48, 49, 52),
        r"called 120 times, and builds a tf.data pipeline.*(dqn_predict.py:(39|48|49|52).*){3}",
    ),
    "retrace_epoch": ((46,), r"train_step is traced 30 times.*argument epoch"),
    "rebuild_stream": ((32,), r"built and traced 25 times"),
    "eager_metric": (
        (27,),
        r"run_functions_eagerly is on at \S+:7, which the .numpy\(\) at \S+:14",
    ),
    "tiny_epochs": ((17,), r"fixed cost for each epoch and each validation"),
    "tb_histograms": ((19,), r"TensorBoard\(histogram_freq=1, write_images=True\)"),
    "val_steps": ((28,), r"validation_steps=120 .* 15 times over"),
    "pad_longest": ((24,), r"lengths of 8 to 29 are padded to 400 at \S+:14"),
    "embed_adam": ((20,), r"Adam updates the whole embedding table"),
}


def names_the_cause(name, run):
    """Whether the diagnosis gives the cause, and the costliest line is its own, with a cause."""
    lines, pattern = CAUSES[name]
    first, summary = run.lines[0], run.profile.diagnosis.summary
    return bool(first.line in lines and first.cause and re.search(pattern, summary))
