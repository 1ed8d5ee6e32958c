"""Holds back the clients for which `network` is not enough.

Mail needs more answers than one. gRPC and PyArrow send over TLS from compiled code, where a write
cannot be told from a read.
"""

import functools
import os
from typing import Any

from workbench.runtime.guard import destinations
from workbench.runtime.guard.patching import when_imported
from workbench.runtime.guard.remote_files import RemoteFiles
from workbench.runtime.guard.shadow import Use
from workbench.runtime.guard.trial import TrialState

_SMTP_COMMANDS = "ehlo helo ehlo_or_helo_if_needed starttls login auth noop rset quit"


def install(trial: TrialState, remote: RemoteFiles) -> None:
    os.environ["HF_HUB_DISABLE_XET"] = "1"  # or the hub's files would pass through compiled code
    when_imported("smtplib", functools.partial(_smtp, trial))
    when_imported("grpc", functools.partial(_grpc, trial))
    when_imported("pyarrow.parquet", functools.partial(_parquet, remote))


def _smtp(trial: TrialState, smtplib: Any) -> None:
    connect = smtplib.SMTP.connect

    @functools.wraps(connect)
    def pretending(self: Any, host: str = "localhost", port: int = 0, *args: Any) -> Any:
        name, _, named_port = host.partition(":")
        number = int(port or named_port or self.default_port)
        if destinations.host_is_open(trial, name, number):
            return connect(self, host, port, *args)

        def send(*args: Any, **kwargs: Any) -> dict:
            trial.hold_back(f"sends mail through {name}", destinations.host_and_port(name, number))
            return {}

        vars(self).update(dict.fromkeys(_SMTP_COMMANDS.split(), lambda *_, **__: (250, b"OK")))
        vars(self).update(sendmail=send, send_message=send, docmd=lambda *_: (221, b"Bye"))
        return 220, b"Ready"

    smtplib.SMTP.connect = pretending


def _grpc(trial: TrialState, grpc: Any) -> None:
    def guarded(open_channel: Any) -> Any:
        @functools.wraps(open_channel)
        def channel(target: str, *args: Any, **kwargs: Any) -> Any:
            host, _, port = target.rpartition("/")[2].partition(":")
            # Other ports are the supervisor's to judge.
            if port in ("", "80", "443") and not destinations.host_is_open(trial, host, None):
                trial.hold_back(f"opens a gRPC channel to {host}", host)
                target = f"unix:{trial.scratch}/held-back"
            return open_channel(target, *args, **kwargs)

        return channel

    for module in filter(None, (grpc, vars(grpc).get("aio"))):
        module.secure_channel = guarded(module.secure_channel)
        module.insecure_channel = guarded(module.insecure_channel)


def _parquet(remote: RemoteFiles, parquet: Any) -> None:
    begin = parquet.ParquetWriter.__init__

    @functools.wraps(begin)
    def locally(self: Any, where: Any, schema: Any, filesystem: Any = None, **options: Any) -> None:
        scheme = {"s3": "s3", "gcs": "gs", "abfs": "az", "hdfs": "hdfs"}.get(
            getattr(filesystem, "type_name", "")
        )
        url = f"{scheme}://{where}" if scheme else where
        if isinstance(url, str) and (local := remote.locate(url, Use.OVERWRITE)) != url:
            where, filesystem = local, None
        begin(self, where, schema, filesystem, **options)

    parquet.ParquetWriter.__init__ = locally
