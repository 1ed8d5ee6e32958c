"""Which of a GPU's kernels count as 16-bit."""

import pytest

from workbench.diagnostics.trace import read_trace
from workbench.runtime.tracing import StepTracer


def new_space():
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    return XSpace()


def xla_trace(dtype, folder):
    """A real trace of an XLA program on the CPU, with its operations copied to a GPU's stream."""
    import tensorflow as tf

    step = tf.function(lambda x: tf.nn.relu(x + 1), jit_compile=True)
    batch = tf.ones((512, 512), dtype)
    step(batch)
    tracer = StepTracer(folder)
    tracer.start()
    tracer.begin_step(0)
    step(batch).numpy()
    file = tracer.stop()

    space = new_space()
    space.ParseFromString(file.read_bytes())
    gpu = space.planes.add()
    gpu.CopyFrom(next(plane for plane in space.planes if plane.name == "/host:CPU"))
    gpu.name = "/device:GPU:0"
    (hlo_op,) = (key for key, stat in gpu.stat_metadata.items() if stat.name == "hlo_op")
    for line in gpu.lines:
        kernels = [e for e in line.events if any(s.metadata_id == hlo_op for s in e.stats)]
        line.name = "Stream #1(Compute)"
        del line.events[:]
        line.events.extend(kernels)
    file.write_bytes(space.SerializeToString())
    return read_trace(file)


@pytest.mark.parametrize(("dtype", "share"), [("float32", 0), ("float16", 1), ("bfloat16", 1)])
def test_fusions_take_their_type_from_the_compiled_program(tmp_path, dtype, share):
    trace = xla_trace(dtype, tmp_path)
    assert trace.share_in_16_bits == pytest.approx(share)
    assert "xla" in trace.knobs_on


@pytest.mark.parametrize(
    ("kernel", "share"),
    [
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_NNT", 1),
        ("nvjet_sm90_hsh_128x256_64x4_2x1_v_bz_coopA_NNT", 1),
        ("nvjet_sss_128x256_32x4_2x1_v_bz_coopA_NNT", 0),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", 0),
    ],
)
def test_library_kernels_take_their_type_from_their_name(tmp_path, kernel, share):
    space = new_space()
    gpu = space.planes.add(name="/device:GPU:0")
    gpu.event_metadata[1].name = kernel
    gpu.lines.add(name="Stream #1(Compute)").events.add(metadata_id=1, duration_ps=10**9)
    (tmp_path / "gpu.xplane.pb").write_bytes(space.SerializeToString())
    assert read_trace(tmp_path / "gpu.xplane.pb").share_in_16_bits == share
