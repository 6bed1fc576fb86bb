"""The `driver` fixture: nvml_standin.c, built and put where child processes load it."""

import subprocess
from pathlib import Path

import pytest

from tests.support.needs import program


class Driver:
    def __init__(self, folder):
        self.fault_file, self.callers_file = folder / "fault", folder / "callers"
        self.fail_with("")
        self.callers_file.touch()

    def fail_with(self, fault):
        self.fault_file.write_text(fault)

    def callers(self):
        return [int(pid) for pid in self.callers_file.read_text().split()]


@pytest.fixture
def driver(tmp_path_factory, monkeypatch):
    if not Path("/proc/self").exists():
        pytest.skip("NVML is loaded this way only on Linux")
    library = tmp_path_factory.getbasetemp() / "libnvidia-ml.so.1"
    if not library.exists():
        source = Path(__file__).with_name("nvml_standin.c")
        subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    driver = Driver(tmp_path_factory.mktemp("driver"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent), prepend=":")
    monkeypatch.setenv("STANDIN_FAULT", str(driver.fault_file))
    monkeypatch.setenv("STANDIN_CALLERS", str(driver.callers_file))
    return driver


def pci_device(address, numa_node, class_code="0x030200", vendor="0x10de"):
    """The sysfs files of a device; by default an NVIDIA GPU."""
    files = {"class": class_code, "vendor": vendor, "numa_node": numa_node}
    return {f"sys/bus/pci/devices/{address}/{name}": f"{content}\n" for name, content in files.items()}
