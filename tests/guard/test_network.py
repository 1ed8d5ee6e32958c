"""Every server here is the test's own, on loopback."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.guard.servers import Listener, Server
from workbench.errors import WorkbenchError
from workbench.runtime.guard.http_requests import parse_request, request_for
from workbench.workers.guard_link import GuardLink

NATIVE_CLIENT = """
import ctypes, socket, struct
libc = ctypes.CDLL(None)
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", {port}, 127, 0, 0, 1)
descriptor = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
if libc.connect(descriptor, address, len(address)) == 0:
    libc.write(descriptor, b"INSERT", 6)
"""


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_reads_go_through_and_writes_seem_to(project, secure):
    with Server(project.root if secure else None) as web:
        script = f"""
            import os, urllib.request
            os.environ["SSL_CERT_FILE"] = trusted = {getattr(web, "certificate", "")!r}
            import requests
            url, session = {web.url!r}, requests.Session()
            options = {{"verify": trusted or True}}
            assert session.get(url + "/a", **options).content == b"data"
            session.post(url + "/hook", json={{"loss": 1}}, **options).raise_for_status()
            assert session.get(url + "/b", **options).content == b"data"
            urllib.request.urlopen(urllib.request.Request(url, bytes(5 << 20), method="PUT"))
            session.get(url + "/bot1:x/sendMessage?text=done", **options)
        """
        project.run(script)
        assert web.requests == ["GET /a", "GET /b"]
        assert project.held_back[0].startswith(
            f"Held back: train.py:7 sends POST to 127.0.0.1:{web.port}. "
            f"If the script needs that, pass --allow-outside 127.0.0.1:{web.port}"
        )
        assert [note.split()[2] for note in project.held_back[1:]] == ["train.py:9", "train.py:10"]
        project.run(script, allow=["localhost"])
        assert web.requests[3:6] == ["POST /hook", "GET /b", "PUT /"] and not project.held_back


def test_a_librarys_thread_is_named_by_the_line_that_waits_for_it(redirected, web):
    redirected.run(f"""
        import concurrent.futures, urllib.request
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(urllib.request.urlopen, {web.url!r}, b"x").result()
    """)
    assert not web.requests and "train.py:3 sends POST" in redirected.held_back[0]


def test_only_the_named_port_is_opened(redirected, web):
    with Server() as other:
        redirected.run(
            f"import urllib.request as r; [r.urlopen(x, b'1') for x in {[web.url, other.url]}]",
            allow=[f"127.0.0.1:{web.port}"],
        )
    assert (web.requests, other.requests) == (["POST /"], [])


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_an_event_loops_requests(redirected, secure):
    with Server(redirected.root if secure else None) as web:
        redirected.run(f"""
            import asyncio, contextlib, aiohttp
            async def main():
                async with aiohttp.ClientSession() as session:
                    assert await (await session.get({web.url!r}, ssl=False)).read() == b"data"
                    with contextlib.suppress(aiohttp.ClientError):
                        await session.post({web.url!r}, data=b"x", ssl=False)
            asyncio.run(asyncio.wait_for(main(), 10))
        """)
    assert web.requests == ["GET /"] and "sends POST" in redirected.held_back[0]


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix"])
def test_any_other_protocol_needs_allowing(project, kind):
    path = project.root / "db.sock" if kind == "unix" else None
    with Listener(path, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM) as database:
        script = f"""
            import socket
            client = socket.socket(socket.{"AF_UNIX" if path else "AF_INET"}, {1 + (kind == "udp")})
            client.connect({database.address!r})
            client.sendall(b"INSERT")
        """
        project.run(script)
        assert database.received() == b""
        name = str(path) if path else f"127.0.0.1:{database.address[1]}"
        assert f"train.py:4 sends data to {name}." in project.held_back[0]
        project.run(script, allow=[name])
        assert database.received() == b"INSERT"


def test_a_compiled_client_needs_allowing(project):
    with Listener() as database:
        script = NATIVE_CLIENT.format(port=database.address[1])
        project.run(script)
        assert database.received() == b""
        assert "train.py:5 connects to 127.0.0.1:" in project.held_back[0]
        project.run(script, allow=["127.0.0.1"])
        assert database.received() == b"INSERT"


def test_mail_is_not_sent(project):
    with Listener() as mail:
        project.run(f"""
            import smtplib
            with smtplib.SMTP(*{mail.address!r}) as server:
                server.starttls(), server.login("me", "made-up")
                server.sendmail("me@example.com", "me@example.com", "done")
        """)
        assert mail.received() == b""
    assert "train.py:4 sends mail through 127.0.0.1" in project.held_back[0]


def test_a_script_may_talk_to_itself(project):
    project.run(f"""
        import multiprocessing, socket
        own = socket.create_server(("127.0.0.1", 0))
        exec({NATIVE_CLIENT!r}.format(port=own.getsockname()[1]))
        assert own.accept()[0].recv(9) == b"INSERT"
        client = socket.create_connection(own.getsockname())
        client.send(b"ping"), (served := own.accept()[0]).send(b"pong")
        assert (served.recv(4), client.recv(4)) == (b"ping", b"pong")
        with multiprocessing.Manager() as manager:
            assert manager.list([1])[0] == 1
    """)
    assert not project.held_back


def test_a_child_pythons_compiled_client_is_held_back_too(project):
    with Listener() as database:
        project.write({"insert.py": NATIVE_CLIENT.format(port=database.address[1])})
        project.run("import subprocess, sys; subprocess.run([sys.executable, 'insert.py'])")
        assert database.received() == b"" and "insert.py:6 connects" in project.held_back[0]


def test_a_child_python_is_held_back_too(project, web):
    project.write(
        {"upload.py": f"import urllib.request\nurllib.request.urlopen({web.url!r}, b'x')"}
    )
    project.run("import os, sys; assert os.system(sys.executable + ' upload.py') == 0")
    assert not web.requests and "upload.py:2 sends POST" in project.held_back[0]


@pytest.mark.parametrize(
    ("method", "url", "reads"),
    [
        ("GET", "https://storage.googleapis.com/bucket/send", True),
        ("POST", "https://oauth2.googleapis.com/token", True),
        ("POST", "https://huggingface.co/api/datasets/a/b/paths-info/main", True),
        ("POST", "https://api.kaggle.com/v1/datasets.DatasetApiService/DownloadDataset", True),
        ("POST", "https://api.kaggle.com/v1/competitions.Service/CreateSubmission", False),
        ("POST", "https://huggingface.co/api/models/a/b/commit/main", False),
        ("POST", "https://example.com/oauth2.googleapis.com/token", False),
        ("GET", "https://hc-ping.com/1234", False),
    ],
)
def test_which_requests_only_read(method, url, reads):
    assert request_for(method, url).only_reads == reads


@given(st.binary(max_size=60), st.sampled_from([b"", b"POST /", b"PUT //[", b"DELETE http://"]))
def test_no_bytes_but_a_read_pass_for_one(tail, start):
    request = parse_request(start + tail + b" HTTP/1.1\r\nHost: " + tail + b"\r\n\r\n")
    assert request is None or not request.only_reads


def test_the_scripts_line_is_named_through_a_library_kept_beside_it(project):
    client = "import requests\ndef _post(url): requests.post(url)\ndef upload(url): _post(url)\n"
    project.write({"client.py": client})
    with Server() as web:
        project.run(f"import client\nclient.upload({web.url!r})")
        assert web.requests == []
    assert "client.py:2, called from train.py:2, sends POST" in project.held_back[0]


def test_a_websocket_is_no_read():
    head = b"GET / HTTP/1.1\r\nHost: a\r\n%s\r\n"
    assert parse_request(head % b"").only_reads
    assert not parse_request(head % b"Upgrade: websocket\r\n").only_reads


@pytest.mark.parametrize("names", [True, [1], [""], {"a": 1}])
def test_a_bad_list_is_refused(names):
    with pytest.raises(WorkbenchError, match="allow_outside takes a list"):
        GuardLink(names)
