"""Made-up threads in the proc of a `nodes.Node`."""


def set_uptime(node, seconds):
    node.files["proc/uptime"] = f"{seconds:.2f} 0.00\n"


def add_process(node, pid, cgroup):
    lines = f"0::{cgroup}\n" if node.version == 2 else f"5:cpuset:/\n4:cpu,cpuacct:{cgroup}\n0::/\n"
    node.files[f"proc/{pid}/cgroup"] = lines


def set_thread(node, pid, tid, run=1, wait=0, moves=0, cpu=0, started=1, allowed="0-15"):
    """Times are in seconds."""
    fields = ["S", *["0"] * 18, str(started * 100), *["0"] * 16, str(cpu), "0"]
    files = {
        "schedstat": f"{round(run * 1e9)} {round(wait * 1e9)} 9\n",
        "sched": f"a) b ({tid}, #threads: 1)\n-----\nse.nr_migrations      :      {moves}\nnr_switches : 4\n",
        "stat": f"{tid} (a) b) {' '.join(fields)}\n",
        "status": f"Name:\ta) b\nCpus_allowed_list:\t{allowed}\n",
    }
    node.files |= {f"proc/{pid}/task/{tid}/{name}": text for name, text in files.items()}


def end_thread(node, pid, tid):
    node.files = {path: text for path, text in node.files.items() if not path.startswith(f"proc/{pid}/task/{tid}/")}
