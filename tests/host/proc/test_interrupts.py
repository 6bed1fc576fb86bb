from numaward.host.proc.interrupts import read_interrupts
from numaward.host.root import MemoryRoot

TEXT = """\
           CPU0       CPU2
 24:          0         70  PCI-MSI 1-edge      eth0-rx-0
LOC:          5          6   Local timer interrupts
ERR:          3
"""


def test_counts_go_by_the_ids_of_the_online_cpus():
    assert read_interrupts(MemoryRoot({"proc/interrupts": TEXT})) == {
        "24 (eth0-rx-0)": {2: 70},
        "LOC (Local timer interrupts)": {0: 5, 2: 6},
    }


def test_a_missing_file_has_no_interrupts():
    assert read_interrupts(MemoryRoot({})) == {}


def test_a_name_may_have_spaces_and_an_interrupt_several_names():
    text = "      CPU0\n 16:     3   IO-APIC  16-fasteoi   ehci_hcd:usb1, PCIe PME\n"
    assert list(read_interrupts(MemoryRoot({"proc/interrupts": text}))) == ["16 (ehci_hcd:usb1, PCIe PME)"]
