import pytest

from numaward.model.idset import IdSet
from tests.support.stories import Story, rules

NIC = "IR-PCI-MSI 5-edge      eth0-rx-3"


def test_a_devices_interrupts_on_one_pinned_cpu_of_eight_are_named():
    story = Story()
    story.container(pinned="4-7,12-15")
    story.interrupts(irq45=(NIC, {5: 30_000}), irq46=("IO-APIC  nvme0", {0: 90_000}), LOC=("Local timer", {5: 1000}))
    story.load([5], 0.4, irq=0.3)
    cause, effect = story.diagnosis().findings
    assert (cause.rule, effect.rule, effect.caused_by.rule) == ("interrupts-on-pinned", "host-interference", cause.rule)
    assert "IRQ 45 (eth0-rx-3)" in cause.summary
    assert cause.advice.change[0] == "echo 0-3,8-11 > /proc/irq/45/smp_affinity_list"


def test_softirqs_without_a_device_point_to_packet_steering():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts(irq45=(NIC, {0: 30_000}))
    story.interrupts("softirqs", NET_RX=("", {2: 70_000}), TIMER=("", {10: 90_000}))
    story.load([2], 0.15, irq=0.05)
    (finding,) = story.diagnosis().findings
    assert ("NET_RX" in finding.summary, "RPS" in finding.advice.text) == (True, True)


def test_interrupts_that_are_kept_on_reserved_cpus_are_no_warning():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts(irq45=(NIC, {0: 90_000, 8: 90_000}))
    story.load([0, 8], 0.95, irq=0.9)
    assert rules(story.diagnosis()) == [("host-interference", "info")]


@pytest.mark.parametrize(("steal", "severity"), [(0.3, "warning"), (0.03, "info")])
def test_steal_is_judged_on_each_pinned_cpu(steal, severity):
    story = Story()
    story.container(pinned="4-7,12-15")
    story.load([6], 0.1 + steal, steal=steal)
    (finding,) = story.diagnosis().findings
    assert (finding.severity, finding.evidence["cpus"]) == (severity, "6")


@pytest.mark.parametrize(
    ("cgroup", "change"),
    [
        ("/system.slice/backup.service", "systemctl set-property system.slice AllowedCPUs=0"),
        ("/", "echo 00fbfb > /sys/devices/virtual/workqueue/cpumask"),
    ],
)
def test_a_host_task_on_a_pinned_cpu_is_the_culprit(cgroup, change):
    story = Story()
    story.threads(story.container(pinned="2,10", used=6), [(5, 4, 0, 2), (1, 0, 0, 10)])
    story.threads(cgroup, [(4, 4, 0, 2)])
    story.threads("/system.slice/elsewhere.service", [(9, 0, 0, 5)])
    story.load([2], 0.9)
    cause, *effects = story.diagnosis().findings
    assert (cause.rule, cause.culprit.cgroup, cause.advice.change) == ("tasks-on-pinned", cgroup, (change,))
    assert all(each.caused_by for each in effects)


def test_a_pod_that_strays_onto_a_pinned_cpu_is_the_culprit():
    story = Story()
    story.threads(story.container(pinned="2,10", used=6), [(5, 1, 0, 2), (1, 0, 0, 10)])
    story.threads(story.container("stray", used=3), [(3, 0, 0, 2)])
    story.load([2], 0.8)
    assert story.diagnosis().findings[0].culprit.pod == "stray"


@pytest.mark.parametrize("how", ["isolcpus", "root's list", "partition"])
@pytest.mark.parametrize("stacked", [True, False])
def test_threads_stacked_on_isolated_cpus(how, stacked):
    story, cpus = Story(), IdSet.parse("4-5,12-13")
    path = story.container(pinned=str(cpus), used=10 if stacked else 38)
    if how == "isolcpus":
        story.put("sys/devices/system/cpu/isolated", str(cpus))
    elif how == "partition":
        story.write(path, "cpuset.cpus.partition", "isolated\n")
    else:
        story.write("", "cpuset.cpus.isolated", str(cpus))
    story.threads(path, [(2.5, 7.5, 0, 4) if stacked else (9.5, 0, 0, cpu) for cpu in cpus])
    story.load([4] if stacked else cpus, 0.95)
    assert rules(story.diagnosis())[:1] == [("threads-stacked", "severe")] * stacked


@pytest.mark.parametrize(("used", "severity"), [(5, "info"), (40, "warning")])
def test_a_bpf_scheduler_warns_once_a_limit_is_passed(used, severity):
    story = Story()
    story.container(limit=1, used=used)
    story.put("sys/kernel/sched_ext/state", "enabled\n")
    story.put("sys/kernel/sched_ext/root/ops", "lavd\n")
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.severity, "lavd" in finding.summary) == ("bpf-scheduler", severity, True)


def test_a_daemon_on_one_of_many_full_cpus_is_not_lost_in_their_sum():
    story, cpus = Story(), IdSet.parse("1-7,9-15")
    threads = [(7, 3, 0, cpu) if cpu == 2 else (10, 0, 0, cpu) for cpu in cpus]
    story.threads(story.container(pinned=str(cpus), used=137), threads)
    story.threads("/system.slice/backup.service", [(3, 4, 0, 2)])
    story.load(cpus, 1)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.culprit.cgroup) == ("tasks-on-pinned", "/system.slice/backup.service")


def test_a_flood_of_interrupts_is_found_without_the_cpus_times():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts(irq45=(NIC, {2: 30_000}))
    story.put("proc/stat", "\n")
    assert rules(story.diagnosis()) == [("interrupts-on-pinned", "warning")]


def test_softirqs_are_found_without_the_table_of_interrupts():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts("softirqs", NET_RX=("", {2: 70_000}))
    story.load([2], 0.15, irq=0.05)
    assert rules(story.diagnosis()) == [("interrupts-on-pinned", "warning")]


def test_a_managed_interrupt_is_not_steered_by_hand():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts(irq45=("IR-PCI-MSI 5-edge      nvme0q3", {2: 30_000}))
    assert story.diagnosis().findings[0].advice.change[-1] == "isolcpus=managed_irq,2,10"


@pytest.mark.parametrize(("steal", "first"), [(0.4, "host-interference"), (0.09, "cpu-contention")])
def test_steal_comes_before_the_waiting_that_it_can_explain(steal, first):
    story = Story()
    story.threads(story.container(used=90), [(5.6, 4, 0, cpu) for cpu in story.online])
    story.load(story.online, 0.98, steal=steal)
    assert story.diagnosis().findings[0].rule == first
