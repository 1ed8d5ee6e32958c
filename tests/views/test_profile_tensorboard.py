import gzip
import json
import re
import shutil
import subprocess
import sys
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from workbench.errors import WorkbenchError
from workbench.views.tensorboard import open_tensorboard, stop_tensorboard


@pytest.fixture
def trace(outside_data, tmp_path, monkeypatch):
    monkeypatch.delenv("TENSORBOARD_PROXY_URL", raising=False)
    monkeypatch.delenv("JUPYTERHUB_SERVICE_PREFIX", raising=False)
    yield shutil.copy(outside_data / "traces" / "bert-8gpu.xplane.pb", tmp_path)
    stop_tensorboard()


def test_the_run_is_listed_and_the_server_reused(trace, tmp_path, monkeypatch):
    url = open_tensorboard(trace)
    port, secret = re.search(r"[:/](\d+)/([\w-]{40,})/\?", url).groups()
    runs = f"http://127.0.0.1:{port}/{secret}/data/plugin/profile/runs"
    with pytest.raises(HTTPError, match="404"):
        build_opener(ProxyHandler({})).open(runs.replace(f"/{secret}", ""))
    with build_opener(ProxyHandler({})).open(runs) as answer:
        assert parse_qs(urlsplit(url).query)["run"][0] in json.loads(gzip.decompress(answer.read()))
    assert len(list(tmp_path.iterdir())) == 1

    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/ada/")
    assert open_tensorboard(trace).startswith(f"/user/ada/proxy/{port}/{secret}/?run=")
    monkeypatch.setenv("TENSORBOARD_PROXY_URL", "/binder/proxy/%PORT%")
    assert open_tensorboard(trace).startswith(f"/binder/proxy/{port}/{secret}/?run=")


def test_it_listens_on_loopback_and_dies_with_a_killed_kernel(trace):
    code = (
        "import sys; from workbench.views.tensorboard import open_tensorboard\n"
        "print(open_tensorboard(sys.argv[1]), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, trace], **pipes) as kernel:
        kernel.stdout.readline()
        (server,) = psutil.Process(kernel.pid).children()
        hosts = {c.laddr.ip for c in server.net_connections() if c.status == psutil.CONN_LISTEN}
        kernel.kill()
    _, alive = psutil.wait_procs([server], timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert hosts == {"127.0.0.1"}


def test_a_pruned_trace_is_refused(tmp_path):
    with pytest.raises(WorkbenchError, match="pruned"):
        open_tensorboard(tmp_path / "gone.xplane.pb")
