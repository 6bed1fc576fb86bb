"""The chart's values for enforcement."""

import pytest

from tests.support.chart import only, rendered


def enforcement_in(**values):
    """The variables, and the host's folders, that it adds."""
    pod = only("DaemonSet", rendered({"enforcement": values}))["spec"]["template"]["spec"]
    variables = {each["name"].removeprefix("NUMAWARD_"): each.get("value") for each in pod["containers"][0]["env"]}
    names = {"ENFORCE", "NRI_SOCKET", "BIND_MEMORY", "REFUSE_UNALIGNED"} & variables.keys()
    return {name: variables[name] for name in names}, [v["hostPath"] for v in pod["volumes"] if v["name"] == "nri"]


@pytest.mark.parametrize("values", [{}, {"mode": False, "bindMemory": True}])
def test_the_runtimes_socket_is_out_of_reach_unless_asked_for(values):
    assert enforcement_in(**values) == ({}, [])


@pytest.mark.parametrize("mode", ["nri", "undo"])
def test_the_sockets_folder_is_mounted(mode):
    variables, folders = enforcement_in(mode=mode, bindMemory=True, nriSocket="/run/k3s/nri/plugins.sock")
    assert folders == [{"path": "/run/k3s/nri", "type": "DirectoryOrCreate"}]
    assert variables == {
        "ENFORCE": mode,
        "NRI_SOCKET": "/host/run/nri/plugins.sock",
        "BIND_MEMORY": "true",
        "REFUSE_UNALIGNED": "false",
    }
