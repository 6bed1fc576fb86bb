"""Asking the kubelet over HTTPS. tests/e2e does it with a real one."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from numaward.daemon.allocator import kubelet_watch
from numaward.model.errors import InputError
from numaward.model.kubelet import SOCKET
from numaward.sampling.kubelet import KubeletReader
from numaward.state.pools import kubelet_summary
from tests.support.agent import wait_until
from tests.support.allocating import live_root, running_allocator
from tests.support.machines import write_tree
from tests.support.needs import program

METRICS = 'kubelet_running_pods 3\nkubernetes_build_info{compiler="gc",git_version="v1.33.4-eks-1",major="1"} 1\n'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "topologyManagerPolicy": server.policy}
        body = {"/configz": server.page or json.dumps({"kubeletconfig": settings}), "/metrics": METRICS}[self.path]
        known = self.headers["Authorization"] == "Bearer secret"
        self.send_response(server.statuses.get(self.path, 200) if known else 401)
        self.send_header("Location", "/metrics")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def certificate(folder):
    folder.mkdir(exist_ok=True)
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node -keyout key -out crt"
    command = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "crt", folder / "key"


@pytest.fixture
def kubelet(tmp_path, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.policy, server.statuses, server.asked, server.page = "restricted", {}, [], ""
        (tmp_path / "token").write_text("secret\n")
        for name, value in {"HOST": "127.0.0.1", "PORT": server.server_port, "TOKEN_FILE": tmp_path / "token"}.items():
            monkeypatch.setenv(f"NUMAWARD_KUBELET_{name}", str(value))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def learnt(files=None):
    with live_root() as root:
        write_tree(root.path, files or {})
        return KubeletReader(root).configured()


def test_the_running_kubelet_outweighs_its_file(kubelet):
    facts = learnt({"var/lib/kubelet/config.yaml": "topologyManagerPolicy: best-effort"})
    assert (facts.settings.topology_policy, facts.settings_source) == ("restricted", "configz")
    assert facts.version == "v1.33.4-eks-1"


def test_an_older_kubelet_gives_its_version_and_leaves_the_settings_to_files(kubelet):
    kubelet.statuses["/configz"] = 403
    facts = learnt()
    assert (facts.present, facts.settings, facts.version) == (True, None, "v1.33.4-eks-1")
    assert "takes a kubelet from 1.33" in facts.settings_problem
    assert learnt({"var/lib/kubelet/config.yaml": "maxPods: 7"}).settings_source == "files"


@pytest.mark.parametrize("page", ["{}", "[]", "<html>", '{"kubeletconfig": null}', '{"other": {"maxPods": 7}}'])
def test_a_page_without_settings_is_not_taken_for_the_defaults(kubelet, page):
    kubelet.page = page
    assert learnt().settings is None


def test_a_redirect_is_not_followed(kubelet):
    kubelet.statuses["/configz"] = 302
    assert "status 302" in learnt().settings_problem
    assert kubelet.asked == ["/configz", "/metrics"]


def test_with_a_ca_the_token_goes_only_to_a_kubelet_that_it_signed(kubelet, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMAWARD_KUBELET_CA_FILE", str(certificate(tmp_path / "other")[0]))
    assert ("CERTIFICATE_VERIFY_FAILED" in learnt().settings_problem, kubelet.asked) == (True, [])
    monkeypatch.setenv("NUMAWARD_KUBELET_CA_FILE", str(tmp_path / "crt"))
    assert learnt().settings_source == "configz"


@pytest.mark.parametrize(("token", "problem"), [("old", "does not accept the token"), ("se\ncret", "holds no token")])
def test_a_bad_token_is_named_but_never_quoted(kubelet, tmp_path, token, problem):
    (tmp_path / "token").write_text(token)
    assert problem in (said := learnt().settings_problem)
    assert "cret" not in said


def test_a_bad_variable_is_refused(kubelet, monkeypatch):
    monkeypatch.setenv("NUMAWARD_KUBELET_PORT", "https")
    with pytest.raises(InputError, match="NUMAWARD_KUBELET_PORT"):
        learnt()


def test_the_agent_keeps_an_answer_until_the_kubelet_restarts(kubelet, tmp_path, monkeypatch):
    for pause in ("POLL_SECONDS", "CONFIG_SECONDS"):
        monkeypatch.setattr(kubelet_watch, pause, 0.02)

    def shown():
        summary = kubelet_summary(allocator.state)
        return summary.topology_policy, summary.source

    with live_root() as root:
        write_tree(root.path, {SOCKET: ""})
        with running_allocator(tmp_path / "state", root) as allocator:
            wait_until(lambda: len(kubelet.asked) > 6)
            kubelet.statuses["/configz"], kubelet.asked = 401, []  # as while the API server is away
            wait_until(lambda: len(kubelet.asked) > 4)
            assert shown() == ("restricted", "configz")
            write_tree(root.path, {SOCKET: ""})
            wait_until(lambda: shown() == ("unknown", "unknown"))
            kubelet.policy, kubelet.statuses = "single-numa-node", {}
            wait_until(lambda: shown() == ("single-numa-node", "configz"))
