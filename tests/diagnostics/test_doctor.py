from tests.fake_nvml import FakeGpu, install
from workbench.common import machine
from workbench.diagnostics.doctor import examine
from workbench.diagnostics.tensorflow_facts import TensorFlowFacts


def flagged(checkup):
    return {finding.topic: finding for finding in checkup.findings if finding.status != "ok"}


def test_the_real_tensorflow_is_asked(monkeypatch):
    install(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    checkup = examine()
    assert "TF_ENABLE_ONEDNN_OPTS=1" in flagged(checkup)["oneDNN"].fix
    assert all(finding.fix for finding in flagged(checkup).values())
    assert checkup.to_dict()["versions"]["tensorflow"].startswith("2.")


def test_a_tensorflow_that_does_not_start(monkeypatch, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise ImportError('libfoo is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "libfoo is missing" in flagged(examine())["TensorFlow"].detail


def test_a_gpu_that_tensorflow_does_not_see(monkeypatch):
    install(monkeypatch, FakeGpu(name="<GTX 1080>", capability=(6, 1), persistence=0))
    checkup = examine(TensorFlowFacts(cuda=True))
    assert "and-cuda" in flagged(checkup)["GPU"].fix
    assert "no Tensor Cores" in str(checkup)
    assert "nvidia-smi -pm 1" in str(checkup)
    assert "&lt;GTX 1080&gt;" in checkup._repr_mimebundle_()["text/html"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "hides every GPU" in flagged(examine(TensorFlowFacts()))["GPU"].detail


def test_a_quota_below_the_visible_cores(monkeypatch):
    monkeypatch.setattr(machine, "allowed_cpus", lambda: list(range(64)))
    monkeypatch.setattr(machine, "cpu_quota", lambda: 2.0)
    assert "intra_op_threads=2" in flagged(examine(TensorFlowFacts()))["Cores"].fix
