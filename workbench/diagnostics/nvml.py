"""Opens NVIDIA's management library (NVML), and lists the devices that CUDA would use."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pynvml

from workbench.diagnostics.cuda_order import cuda_order


class Device(NamedTuple):
    handle: Any
    board: Any  # the whole GPU, which alone knows power and temperature; `handle` unless MIG
    is_mig: bool = False


def ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """NVML's answer, or None where this GPU or driver has none, as under MIG and WSL."""
    try:
        return query(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # some WSL drivers give a garbled name
        return None


def ask_first(names: tuple[str, ...], *arguments: Any) -> Any:
    """Query NVML by each name of a renamed call: old drivers lack one, CUDA 14 the other."""
    answers = (ask(getattr(pynvml, name), *arguments) for name in names if hasattr(pynvml, name))
    return next((answer for answer in answers if answer is not None), None)


@contextlib.contextmanager
def open_devices(every: bool = False, chosen: str | None = None) -> Iterator[list[Device]]:
    """The devices that CUDA_VISIBLE_DEVICES leaves, or `every` board. Empty without a driver.

    `chosen` is another process's value of that variable.
    """
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield []
        return
    try:
        count = ask(pynvml.nvmlDeviceGetCount) or 0
        handles = [ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count)]
        boards = [handle for handle in handles if handle is not None]
        yield [Device(b, b) for b in boards] if every else _visible(_in_cuda_order(boards), chosen)
    finally:
        ask(pynvml.nvmlShutdown)


def _in_cuda_order(boards: list[Any]) -> list[Any]:
    """Sort GPUs as CUDA does. It shares NVML's bus order only for one kind or PCI_BUS_ID."""
    kinds = {ask(pynvml.nvmlDeviceGetName, board) for board in boards}
    if len(kinds) < 2 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return boards
    places = {uuid: place for place, uuid in enumerate(cuda_order())}
    return sorted(boards, key=lambda board: places.get(_uuid(board), len(places)))


def _visible(boards: list[Any], chosen: str | None) -> list[Device]:
    # NVML ignores the variable, so this follows CUDA's rule: stop at the first bad entry.
    if chosen is None:
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return [_default_device(board) for board in boards]
    devices = []
    for entry in dict.fromkeys(entry.strip() for entry in chosen.split(",")):
        matches = _matches(entry, boards)
        if len(matches) != 1:
            break
        devices += matches
    return devices


def _matches(entry: str, boards: list[Any]) -> list[Device]:
    if entry.isdecimal():
        return [_default_device(board) for board in boards[int(entry) : int(entry) + 1]]
    if entry.startswith("GPU-"):
        return [_default_device(board) for board in boards if _uuid(board).startswith(entry)]
    if entry.startswith("MIG-"):
        slices = [device for board in boards for device in _mig_slices(board)]
        return [s for s in slices if _uuid(s.handle).startswith(entry) or _old_name(s) == entry]
    return []


def _default_device(board: Any) -> Device:
    """Return the device that CUDA takes on a board: its first MIG slice, or else the board."""
    return next(_mig_slices(board), Device(board, board))


def _mig_slices(board: Any) -> Iterator[Device]:
    for index in range(ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, board) or 0):
        handle = ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, board, index)
        if handle is not None:
            yield Device(handle, board, is_mig=True)


def _old_name(device: Device) -> str:
    """Return a MIG slice's name in the form that drivers before R470 used."""
    gpu_instance = ask(pynvml.nvmlDeviceGetGpuInstanceId, device.handle)
    compute_instance = ask(pynvml.nvmlDeviceGetComputeInstanceId, device.handle)
    return f"MIG-{_uuid(device.board)}/{gpu_instance}/{compute_instance}"


def _uuid(handle: Any) -> str:
    return ask(pynvml.nvmlDeviceGetUUID, handle) or ""
