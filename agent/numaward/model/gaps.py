"""What a decision could not check. Logic looks only at a gap's code; JSON, gRPC and the terminal word it."""

from dataclasses import dataclass
from enum import Enum, auto

_TAKEN_AS_EMPTY = "The node is taken to be empty."
_REPLAYED = "The pods of --pods were placed in the order given, and may really be elsewhere."
_NO_HOLDINGS = "The {subject} that pods hold: {detail}, and it has no usable checkpoint. "
_NO_LEDGER = "What is already allocated: the ledger cannot be read. "
_KEPT = "; it is kept until it is released."

# The codes are public, as `unchecked_codes`. The sentences may change.
SENTENCES = {
    # The kubelet
    "kubelet_slow": "What changed in the last few seconds: the kubelet is slow to answer.",
    "settings_unknown": "The kubelet's topology policy, options and {subject}: {detail}.",
    "settings_outdated": "The kubelet's settings: its configuration contradicts {subject}, and may have been edited "
    "since it started. This answer goes by {subject}.",
    "patch_base_unknown": "The kubelet's settings beneath the patch: the present ones are not known, so what the "
    "patch leaves out was taken as the kubelet's default, with the least reservations that start.",
    "reserved_memory_assumed": "reservedMemory, which the distribution works out: all of it was put on NUMA node 0.",
    "version_not_modelled": "The kubelet is {subject}, and its decisions are modelled on {detail}.",
    "version_not_recorded": "How kubelet {subject} really decides: it is modelled from its source and release notes, "
    "and was not checked against a real one.",
    "version_unknown": "The kubelet's version: it is taken to be {subject}{detail}; give --kubelet-version.",
    "reserved_memory_wraps": "reservedMemory is more than the {subject} of NUMA node {detail}, so the kubelet takes "
    "that node for boundless; a pod that spans it and other nodes may be judged differently",
    "sparse_nodes_crash": "the NUMA node ids have gaps, so {subject} can crash the kubelet while it admits a pod",
    "page_size_crash": "the Static memory manager crashes the kubelet on this pod, since not every NUMA node knows "
    "{subject}",
    # What other pods hold
    "holdings_unknown": _NO_HOLDINGS + _TAKEN_AS_EMPTY,
    "holdings_replayed": _NO_HOLDINGS + _REPLAYED,
    "taken_as_empty": "What other pods hold: this root shows no kubelet. " + _TAKEN_AS_EMPTY,
    "holdings_from_cgroups": "The CPUs that pods hold were read from their cgroups: {detail}, and it has no usable "
    "checkpoint.",
    "ledger_unreadable": _NO_LEDGER + _TAKEN_AS_EMPTY,
    "ledger_replayed": _NO_LEDGER + _REPLAYED,
    "pods_replayed": "What the other pods hold: there is no kubelet to tell. " + _REPLAYED,
    "replay_refused": "Where {subject} of --pods would run: refused in that order, so only the requests count.",
    "checkpoint_stale": "Whether the CPU checkpoint is current: its pool is {subject}, and pods run on {detail}. "
    "This answer goes by their cgroups.",
    "pins_unexplained": "Who pinned pods to CPUs {subject}: the kubelet's configuration has no static policy. If it "
    "was edited since the kubelet started, pass --kubelet-config the settings in force.",
    "cpus_unaccounted": "CPUs {subject}: no listed container has them, nor the shared pool. They are taken to be "
    "{detail}.",
    "init_holdings_unknown": "The {subject} that init containers may still hold: only the kubelet's checkpoints tell.",
    "memory_split_unknown": "How memory that spans NUMA nodes is split: only the kubelet's checkpoint tells.",
    "cgroups_unseen": "Whether the pods in the kubelet's checkpoints still run: their cgroups cannot be seen.",
    "pods_taken_as_gone": "Pods that are in the kubelet's checkpoints and have no cgroup: they are taken to have gone.",
    "pods_unlisted": "Pods that run but that the kubelet does not list: it has just started, or they are ending.",
    "pod_may_be_gone": "Whether pod {subject} of the kubelet's checkpoints is starting or has gone: it was counted.",
    "requests_unknown": "The requests of the other pods, which the kubelet's OutOf checks add up: give them with "
    "--pods.",
    "requests_unlisted": "The requests of {subject}, which --pods does not list.",
    # The pod
    "pod_already_runs": "Whether this is the {subject} that already runs here: it was judged as one more pod.",
    "claims_not_modelled": "The devices of the claims {subject}: the scheduler picks them, and the kubelet does not "
    "align its CPUs with them under any topology policy.",
    "runtime_class_unknown": "The overhead of the RuntimeClass {subject}: none was added; add the class to -f.",
    "node_selection_unchecked": "Whether the node's labels match the pod's {subject}: `numaward plan` checks that.",
    "host_ports_unchecked": "Whether the host ports {subject} are free: the kubelet refuses the pod if one is taken.",
    "admission_unchecked": "Whether the kubelet allows the pod's {subject}: it refuses the pod if not.",
    "scheduling_unchecked": "Whether the scheduler would send it here, given its {subject}.",
    "objects_not_modelled": "What else in the input can change or refuse the pod: {subject}.",
    "critical_pod": "Which pods the kubelet would evict for it: its priority is critical, and preemption is not "
    "modelled.",
    "pod_resizing": "Whether its resize can be done in place: its spec was judged as a new pod's.",
    "may_be_enforced": "Whether the agent pins pods here, as it has done before: ask it, with --socket.",
    "pod_level_under_nri": "Pod-level resources: the runtime does not show them to the agent, which pins any container "
    "that has a whole number of CPUs as both request and limit.",
    "pod_level_class": "Whether it is pinned: kubelet {subject} ignores spec.resources here, but an API server that "
    "keeps them classes the pod as {detail}, and the kubelet goes by that class.",
    "pod_level_managers": "Its CPUs and memory, and whether they can be aligned: under PodLevelResourceManagers the "
    "kubelet pins a pod's whole budget, which is not modelled.",
    "disk_size_unknown": "OutOfephemeral-storage: the size of the node's disk is not known",
    "devices_unknown": "{subject}: the agent knows of no such devices here, so none were assigned or aligned.",
    "devices_not_followed": "{subject}: the kubelet gives its pods GPUs by its own books, which the agent does not "
    "follow.",
    "devices_guessed": "{subject}: the kubelet's devices could not be asked for, so the machine's GPUs stand in.",
    "device_ids_may_differ": "{subject}: the device plugin chooses among the free devices, so their ids may differ.",
    "device_nodes_may_differ": "{subject}: the device plugin chooses among the free devices, so their ids and NUMA "
    "nodes, and what follows from those, may differ.",
    # An allocation that the agent holds
    "held_cpus_offline": "{subject} holds CPUs that are offline ({detail})" + _KEPT,
    "held_cpus_withdrawn": "{subject} holds CPUs that the policy no longer hands out ({detail})" + _KEPT,
    "held_gpus_missing": "{subject} holds GPUs that the machine no longer has ({detail})" + _KEPT,
    # preflight
    "checkpoint_edited": "{subject} does not match its checksum; if it was edited, the kubelet will refuse it",
    "checkpoint_unreadable": "{subject} is missing or unreadable, and a stale one stops the kubelet; run as root on "
    "the node, or turn on the chart's privileges.kubeletCheckpoints",
    "gates_not_judged": "whether kubelet {subject} has the feature gates {detail}; it stops at one that it lacks",
    "cgroup_v1_setting": "whether failCgroupV1: false is written in the configuration or only reported as the present "
    "default; unless it is written, kubelet {subject} refuses this node's cgroup v1",
    "node_unlisted": "its own pods, since --pods has none on a node of this name",
    "pods_not_judged": "the pods, since the kubelet refuses the settings",
    "devices_not_found": "pods ask for {subject}, and no such device was found on the node, so they were judged "
    "without it",
    # plan
    "node_manifest_only": "The kubelet's answer and the CPUs: a Node manifest does not tell; give --node a snapshot.",
    "node_disk_unknown": "Insufficient ephemeral-storage: the Node manifest gives no size.",
    "node_labels_unknown": "The labels of {subject}: a snapshot has none; add a Node manifest of the same name.",
    "node_not_given": "It runs on {subject}, which is not among the nodes.",
    "residents_unknown": "The pods that may already run on a node: add `kubectl get pods -A -o yaml` to -f.",
    "resident_requests_unknown": "The requests of {subject} on {detail}: only what they hold was counted; add "
    "`kubectl get pods -A -o yaml` to -f.",
    "resident_placed_afresh": "Where it really runs: the snapshot does not show it, so it was placed afresh.",
    "resident_refused": "Where it runs: the node would now refuse it ({subject}), so only its requests count.",
}

_SETTINGS_CURE = (
    "To learn it, run the chart with kubelet.api.enabled (the default; kubelets from 1.33), or pass --kubelet-config "
    "what `kubectl get --raw /api/v1/nodes/NODE/proxy/configz` prints."
)
_HOLDINGS_CURE = "To learn it, run as root on the node, or set the chart's kubelet.rootDir to the kubelet's --root-dir."
_LEDGER_CURE = "To learn it, repair the ledger as the agent's log says, or run as the agent's user."
# For the gaps that can leave a verdict undecided.
_CURES = {
    **dict.fromkeys(("settings_unknown", "settings_outdated"), _SETTINGS_CURE),
    "patch_base_unknown": "To learn it, run on the node, or pass --kubelet-config what `kubectl get --raw "
    "/api/v1/nodes/NODE/proxy/configz` prints, and then the patch.",
    **dict.fromkeys(("holdings_unknown", "holdings_replayed"), _HOLDINGS_CURE),
    **dict.fromkeys(("ledger_unreadable", "ledger_replayed"), _LEDGER_CURE),
}


class Unknown(Enum):
    """A fact about a node that was assumed, and that could change a verdict."""

    TOPOLOGY_POLICY = auto()  # with its scope, and the CPU policy's options
    CPU_POLICY = auto()
    MEMORY_POLICY = auto()
    RESERVATIONS = auto()
    HELD_CPUS = auto()
    HELD_MEMORY = auto()
    HELD_DEVICES = auto()
    POSITIONS = auto()  # how many CPUs are held is known, but not which


@dataclass(frozen=True)
class Gap:
    """A check that lacked its input."""

    code: str
    subject: str = ""  # what it is about, such as a resource or a pod
    detail: str = ""
    sentence: str = ""  # as an agent worded it, whose release may have other codes than ours
    unknowns: frozenset[Unknown] = frozenset()  # empty for a mere caveat

    def __post_init__(self) -> None:
        assert self.sentence or self.code in SENTENCES, f"{self.code} needs an entry in SENTENCES"

    @property
    def cure(self) -> str:
        return _CURES.get(self.code, "")

    def __str__(self) -> str:
        return self.sentence or SENTENCES[self.code].format(subject=self.subject, detail=self.detail)


UNKNOWN_REQUESTS = Gap("requests_unknown")
