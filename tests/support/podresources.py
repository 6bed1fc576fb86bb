"""A PodResources server that replays, byte for byte, what a real kubelet 1.34 answered."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from numaward.model.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, MEMORY_CHECKPOINT

RECORDINGS = Path(__file__).resolve().parents[1] / "data" / "podresources"


def checkpoint_files(recording):
    """The checkpoints that went with a recording, by their paths under a root."""
    recorded = {
        path: RECORDINGS / recording / Path(path).name
        for path in (CPU_CHECKPOINT, MEMORY_CHECKPOINT, DEVICE_CHECKPOINT)
    }
    return {path: file.read_text() for path, file in recorded.items() if file.exists()}


class ReplayedKubelet:
    def __init__(self, socket, recording):
        self.recording = recording
        self.replies = {}  # method -> bytes, in place of the recording's
        self.rate_limited_calls = 0
        self.hung = False
        self.calls = 0
        self._stopping = threading.Event()
        methods = {name: self._method(name) for name in ("List", "GetAllocatableResources")}
        handler = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        socket.parent.mkdir(parents=True, exist_ok=True)
        self._server.add_insecure_port(f"unix://{socket}")
        self._server.start()

    def _method(self, name):
        def answer(request, context):
            self.calls += 1
            if self.hung:
                self._stopping.wait()
            if self.rate_limited_calls:
                self.rate_limited_calls -= 1
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
            return self.replies.get(name) or (RECORDINGS / self.recording / f"{name}.bin").read_bytes()

        return grpc.unary_unary_rpc_method_handler(answer)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._stopping.set()
        self._server.stop(0).wait()
