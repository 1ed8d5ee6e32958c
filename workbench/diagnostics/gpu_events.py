"""Sort one GPU's trace events into kernels, copies and steps."""

import re
from dataclasses import dataclass, field

from workbench.diagnostics.spans import TimeSpan
from workbench.diagnostics.xla_types import XlaTypes
from workbench.diagnostics.xplane import Plane

# In cuBLAS's nvjet kernels, the first letter is the input's type: h for float16, t for bfloat16.
_SIXTEEN_BITS = re.compile(r"half|fp16|bfloat16|f16|h(884|1688|16816)|nvjet_(sm\d+_)?[ht]")


@dataclass
class GpuEvents:
    name: str
    steps: list[TimeSpan] = field(default_factory=list)  # only in traces that were post-processed
    kernels: list[tuple[TimeSpan, str, str]] = field(
        default_factory=list
    )  # with operation and kind
    kernels_in_16_bits: list[TimeSpan] = field(default_factory=list)
    copies_to_device: list[TimeSpan] = field(default_factory=list)


def read_gpu_events(plane: Plane, xla_types: XlaTypes) -> GpuEvents:
    found = GpuEvents(plane.name.removeprefix("/device:"))
    for line, events in plane.lines():
        if line == "Steps":
            found.steps += [(event.start, event.end) for event in events]
        if not line.startswith("Stream"):  # the other lines repeat the streams' events
            continue
        for event in events:
            span = (event.start, event.end)
            if event.name.lower().startswith(("memcpyh2d", "memcpyhtod")):
                found.copies_to_device.append(span)
            elif not event.name.lower().startswith(("memcpy", "memset")):
                stats = plane.stats(event)
                found.kernels.append((span, *_operation(event.name, stats)))
                if _in_16_bits(event.name, stats, xla_types):
                    found.kernels_in_16_bits.append(span)
    return found


def _in_16_bits(kernel: str, stats: dict[str, str], xla_types: XlaTypes) -> bool:
    if (known := xla_types.in_16_bits(kernel, stats)) is not None:
        return known
    # Input types are known only in detailed traces; a kernel's name usually has them.
    return bool(_SIXTEEN_BITS.search(stats.get("shape") or kernel))


def _operation(kernel: str, stats: dict[str, str]) -> tuple[str, str]:
    name, _, kind = (stats.get("tf_op") or stats.get("level 0", "")).partition(":")
    if "hlo_op" in stats:
        return stats.get("name") or name, f"XLA {stats['hlo_op'].partition('.')[0]}"
    return name, kind or re.split(r"[<(]", kernel.removeprefix("void "))[0]
