"""The few lines that load and run one variant's file. Workers time these very lines."""

from workbench.generate.render import templates
from workbench.knobs.knob import Config
from workbench.outline.hardware import Hardware
from workbench.outline.requests import Original
from workbench.outline.snippets import shared_snippet

SUFFIXES = KERAS, LITERT, ONNX = ".keras", ".tflite", ".onnx"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
PROVIDERS = {
    "onnx": (CPU,),
    "onnx_cuda": (CUDA, CPU),
    "onnx_tensorrt": ("TensorrtExecutionProvider", CUDA, CPU),
}


def suffix_of(runtime: str) -> str:
    return LITERT if runtime == "litert" else ONNX if runtime in PROVIDERS else KERAS


def predict_source(
    options: Config, file: str, original: Original, pixels: str | None, hardware: Hardware
) -> str:
    takes = f"a {original.dtype} array of (batch, {', '.join(map(str, original.shape))})"
    # The file may be moved, so it finds its own cores. Only in a container does that take much.
    limited = hardware.container_limits_cores and not options["threads"]
    snippet = shared_snippet("container_limits")
    imports, finder = (snippet.imports, snippet.text) if limited else ((), "")
    template = templates().get_template("predict.py.jinja")
    return template.render(
        runtime=options["runtime"],
        threads="container_limits()[0]" if limited else options["threads"],
        imports=[line for line in imports if line.startswith("import")],
        finder=finder,
        providers=PROVIDERS.get(options["runtime"]),
        file=file,
        custom=original.has_custom_layers,
        takes=takes + f", with pixels {pixels}" * bool(pixels),
    )
