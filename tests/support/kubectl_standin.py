"""Stands in for kubectl: `get` reads cluster.json beside its link, and `port-forward` relays to a real agent's port."""

import contextlib
import json
import os
import socket
import sys
import threading
import time

KINDS = {"pods": "Pod", "pod": "Pod", "nodes": "Node", "deploy": "Deployment", "deployments": "Deployment"}
KINDS |= {"cronjob": "CronJob", "svc": "Service", "pytorchjob": "PyTorchJob"}


def get(cluster, options, what):
    resource, _, name = what.partition("/")
    if resource in cluster["forbidden"]:
        sys.exit(
            f'Error from server (Forbidden): {resource} is forbidden: User "sam" cannot list resource "{resource}"'
        )
    wanted = dict(each.split("=") for each in options.get("--selector", "").split(",") if each)
    node = options.get("--field-selector", "").removeprefix("spec.nodeName=")
    if node in cluster["silent"]:
        time.sleep(600)
    found = [
        each
        for each in cluster["objects"]
        if each["kind"] in map(KINDS.get, resource.split(","))
        if name in ("", each["metadata"]["name"])
        if options.get("--namespace") in (None, each["metadata"].get("namespace"))
        if wanted.items() <= each["metadata"].get("labels", {}).items()
        if node in ("", each["spec"].get("nodeName"))
    ]
    if name and not found:
        sys.exit(f'Error from server (NotFound): {resource} "{name}" not found')
    if options["--output"] == "name":
        print(*(f"{each['kind'].lower()}/{each['metadata']['name']}" for each in found), sep="\n")
    else:
        print(json.dumps(found[0] if name else {"kind": "List", "items": found}))


def forward(cluster, pod, port):
    if "portforward" in cluster["forbidden"]:
        sys.exit(f'error: error upgrading connection: pods "{pod}" is forbidden: cannot create "pods/portforward"')
    if pod in cluster["silent"]:
        print("Warning: this version of the API is deprecated", file=sys.stderr, flush=True)
        time.sleep(600)

    def relay(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Forwarding from 127.0.0.1:{listener.getsockname()[1]} -> {port}", flush=True)
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for pair in (ends, ends[::-1]):
            threading.Thread(target=relay, args=pair, daemon=True).start()


def main(folder, *arguments):
    with open(f"{folder}/calls", "a") as calls:
        print(json.dumps([os.getpid(), *arguments]), file=calls)
    with open(f"{folder}/cluster.json") as file:
        cluster = json.load(file)
    arguments = [each.replace("-n=", "--namespace=") for each in arguments]
    options = dict(each.partition("=")[::2] for each in arguments if each.startswith("--"))
    match [each for each in arguments if not each.startswith("--")]:
        case ["config", "view"]:
            print("shop")
        case ["get", what]:
            get(cluster, options, what)
        case ["port-forward", pod, port]:
            forward(cluster, pod.removeprefix("pod/"), int(port.removeprefix(":")))
        case _:
            sys.exit(f"error: the stand-in does not know {arguments}")


if __name__ == "__main__":
    main(*sys.argv[1:])
