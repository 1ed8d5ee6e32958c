"""What the kernel tells a worker's guard. Needs only the standard library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GuardSettings:
    downloads: str  # the folder of libraries' kept downloads, with the layout of /
    allowed: tuple[str, ...] = ()  # the hosts, commands and sockets that the user has opened
    writable: tuple[str, ...] = ()  # the workbench's own folders, in which writes are real
    own_downloads: str = ""  # the folder of those that this very script made by itself
    set_up: str = ""  # the folder with the results of the script's slow set-up, if those are kept
