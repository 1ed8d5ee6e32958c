"""Tells an HTTP request that only reads from one that may have an effect."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

_REQUEST_LINE = re.compile(rb"([A-Z]{3,10}) (\S+) HTTP/1\.[01]\r\n")
_READING_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND", "CONNECT")
# The sign-ins and look-ups without which a cloud bucket or a hub cannot be read.
_READS_ALL_THE_SAME = re.compile(
    r"(oauth2|sts|www)\.googleapis\.com/(oauth2/v\d/|v1/)?token"
    r"|accounts\.google\.com/o/oauth2/token"
    r"|iamcredentials\.googleapis\.com/.*:generateAccessToken"
    r"|sts(\.[\w-]+)?\.amazonaws\.com/|169\.254\.169\.254/latest/api/token"
    r"|login\.microsoftonline\.com/[^/]+/oauth2/(v2\.0/)?token"
    r"|huggingface\.co/api/.+/paths-info/.*"
    r"|(api|www)\.kaggle\.com/(api/)?v1/[\w.]+/(Get|List|Download)\w+"
    r"|[^/]*/kagglehub/\w+/(is_supported|mount)"  # on Colab
)
# Notification services that act on a GET.
_SENDS_ALL_THE_SAME = re.compile(
    r"[^/]*/(bot[^/]+/(send|edit|forward)\w+|trigger/.+/with/key/.+|\w+\.send)"
    r"|(hc-ping\.com|api\.day\.app|api\.callmebot\.com|cronitor\.link)/.*"
    r"|ntfy\.sh/.+/(publish|send|trigger)|(www\.)?pushplus\.plus/send.*|slack\.com/api/chat\..*"
)


class HttpRequest(NamedTuple):
    method: str
    host: str
    port: int | None
    path: str
    upgrades: bool = False  # to a protocol in which anything may follow, such as a WebSocket

    @property
    def only_reads(self) -> bool:
        place = self.host + self.path
        if self.method in _READING_METHODS:
            return not (self.upgrades or _SENDS_ALL_THE_SAME.fullmatch(place))
        return bool(_READS_ALL_THE_SAME.fullmatch(place))


def parse_request(data: bytes) -> HttpRequest | None:
    """Return the request that these bytes begin, or None if they begin none."""
    if not (line := _REQUEST_LINE.match(data)):
        return None
    head = data.partition(b"\r\n\r\n")[0].decode("latin-1")
    host = re.search(r"(?im)^host: *(\S+)", head)
    target = line[2].decode("latin-1")
    if "://" not in target.partition("?")[0] or target.startswith("/"):  # or else it is for a proxy
        target = f"//{host[1] if host else ''}/{target.lstrip('/')}"
    request = request_for(line[1].decode(), target)
    return request._replace(upgrades=bool(re.search(r"(?im)^upgrade:", head)))


def request_for(method: str, url: str) -> HttpRequest:
    try:
        parts = urlsplit(url)
        return HttpRequest(method, parts.hostname or "", parts.port, parts.path)
    except ValueError:
        return HttpRequest(method, "", None, "")
