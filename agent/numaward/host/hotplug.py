"""Hears from the kernel that hardware came or went. Events are only a signal to read sysfs again."""

import logging
from typing import Any

_SUBSYSTEMS = ("cpu", "node", "memory", "pci", "net", "infiniband")
_MAX_EVENTS_AT_ONCE = 1000

_log = logging.getLogger(__name__)


class HotplugEvents:
    """The kernel's device events. For `select`, it is readable while some wait."""

    def __init__(self, monitor: Any) -> None:
        self._monitor = monitor

    def fileno(self) -> int:
        return int(self._monitor.fileno())

    def take(self) -> bool:
        """Consume the waiting events, and say whether any was about hardware."""
        hardware = False
        try:
            for _ in range(_MAX_EVENTS_AT_ONCE):
                device = self._monitor.poll(timeout=0)
                if device is None:
                    break
                hardware |= not device.device_path.startswith("/devices/virtual/")  # such as each pod's veth
        except OSError:
            return True  # the socket overflowed, so events were lost
        return hardware


def listen() -> HotplugEvents | None:
    """A subscription to hot-plug events, or None without libudev or netlink."""
    try:
        import pyudev

        # Not the "udev" source, which is silent in a container.
        monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
        for subsystem in _SUBSYSTEMS:
            monitor.filter_by(subsystem)
        monitor.start()
    except (ImportError, OSError) as error:
        _log.debug("No hot-plug events (%s); the topology is refreshed on a timer", error)
        return None
    return HotplugEvents(monitor)
