"""The checklist for inference. Its values describe one variant of a trained model."""

from collections.abc import Mapping
from typing import Any

from workbench.common.interpreter import OWN, Interpreter
from workbench.errors import WorkbenchError
from workbench.knobs.checklist import Checklist
from workbench.knobs.knob import Card, Config, Knob
from workbench.knobs.threads import MOST_THREADS
from workbench.knobs.values import Integer, Number, OneOf, Text

SERVING = "Inference"
ON_GPU = ("onnx_cuda", "onnx_tensorrt")
RUNTIMES = ("tf_function", "keras", "xla", "litert", "onnx", *ON_GPU)
SPARSEST = 0.95

INFERENCE = (
    Knob(
        "runtime", SERVING, OneOf(RUNTIMES), "tf_function",
        Card(
            does="Runs the model as a graph, eagerly in Keras, compiled by XLA, in LiteRT, or in "
            "ONNX Runtime: on the CPU, or with its CUDA or TensorRT provider.",
            helps=(
"At batch size 1, TensorFlow's time is mostly overhead, which other runtimes lack."
),
            backfires="A converter may not know an operation. XLA is slow at depthwise "
            "convolutions on a CPU.",
        ),
    ),
    Knob(
        "threads", SERVING, Integer(0, MOST_THREADS), 0,
        Card(
            does="Sets the runtime's threads. 0 is one for each core.",
            helps="One thread suits a small model, or a server that answers many requests at once.",
            backfires="A large model needs them all.",
        ),
    ),
    Knob(
        "quantize", SERVING, OneOf((False, "int8", "dynamic", "float16", "qat")), False,
        Card(
            does=(
"In LiteRT: 'int8' computes in bytes, calibrated on training images; 'dynamic' "
"and 'float16' store smaller weights; 'qat' is int8 with quantization-aware "
"training."
),
            helps="The file must be small. Published: 4x smaller, about 2x faster.",
            backfires="Accuracy can fall, and a CPU without byte instructions gains little speed.",
            changes_learning=True,
        ),
    ),
    Knob(
        "prune", SERVING, Number(or_zero=True), 0.0,
        Card(
            does=(
"Gradually zeroes this share of the kernels' weights, smallest first, while "
"fine-tuning."
),
            helps="The model is shipped compressed.",
            backfires="Zeros shrink only the compressed file. These runtimes still multiply them.",
            changes_learning=True,
        ),
    ),
    Knob(
        "fold_batch_norm", SERVING, OneOf(), False,
        Card(
            does="Merges each batch norm into the convolution or dense layer before it.",
            helps="In TensorFlow's own runtimes, where it saves a pass over each feature map.",
            backfires="The converters do so anyway. The folded model trains badly.",
        ),
    ),
    Knob(
        "model", SERVING, Text(optional=True), None,
        Card(
            does="Puts an untrained keras.applications model in place of yours.",
            helps="You are choosing an architecture by its latency and size.",
            backfires="It has no accuracy until you train it as the job.",
        ),
    ),
)  # fmt: skip


def accept_variant(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return every option's value. `quantize` alone implies LiteRT."""
    checklist = Checklist(INFERENCE)
    given = checklist.accept(values)
    implied = {"runtime": "litert"} if given.get("quantize") else {}
    options: dict[str, Any] = checklist.defaults() | implied | given
    if options["quantize"] and options["runtime"] != "litert":
        raise WorkbenchError("quantize needs runtime='litert'.")
    if options["prune"] > SPARSEST:
        raise WorkbenchError(f"prune is a share, up to {SPARSEST}. Received: {values['prune']!r}.")
    if options["model"] and (options["prune"] or options["quantize"] == "qat"):
        raise WorkbenchError(
            "model= gives an untrained model, so prune and quantize='qat' are of no use with it."
        )
    return options


def offered_runtimes(python: Interpreter = OWN) -> tuple[str, ...]:
    lacking: tuple[str, ...] = () if python.version_of("onnxruntime-gpu") else ON_GPU
    return tuple(name for name in RUNTIMES if name not in lacking and not _missing(name, python))


def check_runtime(runtime: str, python: Interpreter) -> None:
    if missing := _missing(runtime, python):
        raise WorkbenchError(
            f"runtime={runtime!r} needs more packages: {python.pip} install {missing}"
        )


def _missing(runtime: str, python: Interpreter) -> str:
    """Return the packages to install for a runtime, if it lacks any."""
    modules = {"litert": ["ai_edge_litert"], "onnx": ["onnxruntime", "tf2onnx"]}.get(
        "onnx" if runtime.startswith("onnx") else runtime, []
    )
    return "" if all(map(python.has_module, modules)) else " ".join(modules).replace("_", "-")


def variant_name(options: Config) -> str:
    threads = options["threads"]
    parts = [
        options["model"],
        options["runtime"],
        options["quantize"],
        options["prune"] and f"pruned {options['prune']:.0%}",
        options["fold_batch_norm"] and "folded",
        threads and f"{threads} thread{'s' * (threads > 1)}",
    ]
    return " ".join(filter(None, parts))
