import pytest

from tests.support.stories import Story, reason, rules

CPU = "sys/devices/system/cpu/cpu{}/{}"


@pytest.mark.parametrize(("millis", "severity"), [(3000, "warning"), (2, "info")])
def test_thermal_throttling_warns_by_how_long_it_lasted(millis, severity):
    story = Story()
    story.put(CPU.format(3, "thermal_throttle/package_throttle_count"), "7", "40")
    story.put(CPU.format(3, "thermal_throttle/package_throttle_total_time_ms"), "100", str(100 + millis))
    assert rules(story.diagnosis()) == [("thermal-throttling", severity)]


def test_throttling_long_ago_is_no_finding():
    story = Story()
    story.put(CPU.format(3, "thermal_throttle/core_throttle_count"), "7000")
    assert reason(story.diagnosis().ruled_out, "thermal-throttling")


@pytest.mark.parametrize(
    ("files", "busy", "advice"),
    [
        ({"base_frequency": 2_400_000, "scaling_governor": "powersave"}, 0.9, "governor is powersave"),
        ({"base_frequency": 2_400_000, "scaling_max_freq": 1_200_000}, 0.9, "caps them at 1.2 GHz"),
        ({"cpuinfo_max_freq": 3_700_000, "scaling_governor": "performance"}, 0.9, "firmware"),
        ({"base_frequency": 2_400_000}, 0.1, None),
        ({"cpuinfo_max_freq": 2_000_000}, 0.9, None),
    ],
)
def test_only_a_busy_cpu_is_too_slow(files, busy, advice):
    story = Story()
    story.load([3], busy)
    for name, value in (files | {"scaling_cur_freq": 1_200_000}).items():
        story.put(CPU.format(3, f"cpufreq/{name}"), str(value))
    assert [advice in each.advice.text for each in story.diagnosis().findings] == [True] * bool(advice)


@pytest.mark.parametrize(("entries", "severity"), [(20_000, "warning"), (50, "info"), (0, None)])
def test_deep_idle_states_under_a_pinned_pod(entries, severity):
    story = Story()
    story.container(pinned="2,10")
    assert "idle states" in reason(story.diagnosis().not_measurable, "deep-idle")
    for cpu in (2, 10):
        for number, (name, latency, grown) in enumerate((("C1", 2, 90_000), ("C6", 133, entries))):
            folder = CPU.format(cpu, f"cpuidle/state{number}")
            for file, *texts in (("name", name), ("latency", latency), ("usage", 5, 5 + grown), ("time", 0, 4_000_000)):
                story.put(f"{folder}/{file}", *map(str, texts))
    assert rules(story.diagnosis()) == ([("deep-idle", severity)] if severity else [])


def sleeping_deeply(used):
    story = Story()
    path = story.container(pinned="2", used=used)
    for file, *texts in (("latency", "133"), ("usage", "5", "2500"), ("time", "0", "9000000")):
        story.put(CPU.format(2, f"cpuidle/state0/{file}"), *texts)
    return story, path


def test_the_clocks_ticks_under_an_idle_pod_are_no_warning():
    assert rules(sleeping_deeply(0.002)[0].diagnosis()) == [("deep-idle", "info")]


def test_deep_idle_is_not_ruled_out_without_the_pods_usage():
    story, path = sleeping_deeply(1)
    story.write(path, "cpu.stat", "\n")
    assert "usage" in reason(story.diagnosis().not_measurable, "deep-idle")


def test_heat_explains_a_low_frequency_only_on_the_same_cpus():
    story = Story()
    story.load([3], 0.9)
    story.put(CPU.format(3, "cpufreq/scaling_cur_freq"), "1200000")
    story.put(CPU.format(3, "cpufreq/base_frequency"), "2400000")
    for cpu, cause in ((6, None), (3, "thermal-throttling")):
        story.put(CPU.format(cpu, "thermal_throttle/core_throttle_count"), "7", "40")
        effect = story.diagnosis().findings[1]
        assert (effect.caused_by and effect.caused_by.rule) == cause
