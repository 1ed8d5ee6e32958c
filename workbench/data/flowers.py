"""Downloads TensorFlow's flower photos."""

import gzip
import os
import shutil
import tarfile
import urllib.parse
import zlib
from pathlib import Path

from workbench.data import store
from workbench.data.image_set import ReportProgress
from workbench.errors import WorkbenchError

URL = "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"
SHA256 = "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c"
TIMEOUT_SECONDS = 30
NEEDS_BYTES = 470_000_000  # the archive and its contents
DAMAGED = (
    tarfile.TarError, shutil.ReadError, EOFError, zlib.error, gzip.BadGzipFile, FileNotFoundError,
)  # fmt: skip
OTHER_WAYS = 'Try again, unpack the archive yourself and pass its folder, or use data="sample".'


def flowers_folder(progress: ReportProgress) -> Path:
    """The unpacked archive, downloaded on first use."""
    url = os.environ.get("WORKBENCH_FLOWERS_URL") or URL
    entry = store.entry_path("flowers", url)

    def build(draft: Path) -> None:
        archive = _download(url, draft, progress)
        progress("Unpacking the flower photos", None)
        try:
            shutil.unpack_archive(archive, draft, "tar", filter="data")
        except DAMAGED as error:
            reason = str(error).splitlines()[0]
            raise WorkbenchError(f"Cannot unpack {url} ({reason}). {OTHER_WAYS}") from None
        (draft / "download").unlink(missing_ok=True)

    store.build_once(entry, build, progress, NEEDS_BYTES)
    return entry


def _download(url: str, folder: Path, progress: ReportProgress) -> str:
    import pooch

    if url.startswith("file:"):
        return urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    pooch.get_logger().setLevel("WARNING")
    checksum = SHA256 if url == URL else None  # a mirror may have packed the photos again
    downloader = pooch.HTTPDownloader(_Bar(progress), 1 << 20, timeout=TIMEOUT_SECONDS)
    try:
        return pooch.retrieve(url, checksum, "download", folder, downloader=downloader)
    except OSError as error:
        raise WorkbenchError(f"Cannot download {url} ({error}). {OTHER_WAYS}") from None
    except ValueError:
        raise WorkbenchError(
            f"The download of {url} has the wrong checksum. {OTHER_WAYS}"
        ) from None


class _Bar:
    """Reports a download's progress, through the interface of pooch's progress bar."""

    def __init__(self, progress: ReportProgress) -> None:
        self.progress, self.done, self.total = progress, 0, 0

    def update(self, count: int) -> None:
        self.done += count
        share = min(1.0, self.done / self.total) if self.total else None
        self.progress("Downloading the flower photos", share)

    def reset(self) -> None:
        self.done = 0

    close = reset
