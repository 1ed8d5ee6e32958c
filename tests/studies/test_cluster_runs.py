import json

import pytest

from workbench.errors import WorkbenchError
from workbench.studies.scaling.cluster_runs import read_cluster_runs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_last_result_in_a_noisy_log_is_read(tmp_path, encoding, indent):
    first, last = (json.dumps({"examples_per_second": n}, indent=indent) for n in (5, 7))
    noise = 'démarré {"step": {\n' * 60_000
    text = f'{first}\n{noise}[rank 0] {last}\r\nsrun: no "error" {{}}\n'
    (file := tmp_path / "job.log").write_text(text, encoding)
    assert read_cluster_runs([file]).points[0].examples_per_second == 7


@pytest.mark.parametrize("shift", range(3))
def test_a_result_is_read_behind_progress_bars_and_a_crashs_padding(tmp_path, shift):
    noise = " " * shift + "\b\b\x1b[1m3/9 " + "━" * 30_000 + "\r" + "\0" * 4096
    (file := tmp_path / "job.log").write_bytes(f'{noise}{{"examples_per_second": 7}}'.encode())
    assert read_cluster_runs([file]).points[0].examples_per_second == 7


def test_a_log_with_a_progress_bar_and_no_result_is_refused(tmp_path):
    (file := tmp_path / "job.log").write_bytes(b"\x1b[1m3/9\x1b[0m\b\b\b\b\r" * 100)
    with pytest.raises(WorkbenchError, match="no benchmark result"):
        read_cluster_runs([file])
