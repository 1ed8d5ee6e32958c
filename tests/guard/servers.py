"""Loopback servers that record what reaches them."""

import contextlib
import http.server
import os
import socket
import ssl
import subprocess
import threading


class Server(http.server.ThreadingHTTPServer):
    """Answers each request with `files[path]`, or with b"data"."""

    def __init__(self, tls_folder=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.files, self.port = [], {}, self.server_address[1]
        self.url = f"{'https' if tls_folder else 'http'}://127.0.0.1:{self.port}"
        if tls_folder:
            self.certificate = str(tls_folder / "certificate.pem")
            options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
            names = ["-addext", "subjectAltName=IP:127.0.0.1"]
            files = ["-keyout", tls_folder / "key.pem", "-out", self.certificate]
            command = ["openssl", "req", *options.split(), *names, *files]
            subprocess.run(command, check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, tls_folder / "key.pem")
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        pass

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        body = self.server.files.get(self.path, b"data")
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def do_CONNECT(self):
        self.server.requests.append(f"CONNECT {self.path}")
        self.server.files["/tunnel"] = b"asked"
        self.send_error(403)

    def log_message(self, *arguments):
        pass


class Listener:
    """Stands for a database: it takes any bytes, on a port or on a Unix socket."""

    def __init__(self, path=None, kind=socket.SOCK_STREAM):
        self._socket = socket.socket(socket.AF_UNIX if path else socket.AF_INET, kind)
        self._socket.bind(str(path) if path else ("127.0.0.1", 0))
        self._socket.setblocking(False)
        if path:
            os.chmod(path, 0o777)
        if kind == socket.SOCK_STREAM:
            self._socket.listen()
        self.address = self._socket.getsockname()

    def received(self):
        data = b""
        with contextlib.suppress(BlockingIOError):
            while self._socket.type == socket.SOCK_DGRAM:
                data += self._socket.recv(4096)
            while True:
                with self._socket.accept()[0] as connection:
                    data += connection.recv(4096)
        return data

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._socket.close()
