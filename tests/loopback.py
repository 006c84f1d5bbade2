"""A network that has only loopback, and a Dask cluster inside it. Dask would look for a public route."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

AS_ROOT = os.geteuid() == 0 if sys.platform == "linux" else False
ADDRESS = "tcp://127.0.0.1:8786"
SCHEDULER = "--host 127.0.0.1 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0"
WORKER = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --no-nanny"


@contextlib.contextmanager
def network():
    """Yields the words that run a command inside."""
    unshare = ["unshare", "--net", *([] if AS_ROOT else ["--map-root-user"])]
    hold = [*unshare, "sh", "-ec", "ip link set lo up; echo ready; cat"]
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as holder:
        assert holder.stdout.readline() == b"ready\n", "a network namespace could not be made"
        yield ["nsenter", f"--target={holder.pid}", "--net", *([] if AS_ROOT else ["--user", "--preserve-credentials"])]


class Cluster:
    """A scheduler, and workers that are no children of any recorded process."""

    def __init__(self, inside, scratch, root):
        self.inside, self.scratch, self.started = inside, Path(scratch), []
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.dask = [sys.executable, "-m", "dask"]
        ready = self.scratch / "scheduler.json"
        # It unpickles each graph, and so must be able to import the project.
        self.scheduler = self.start([*self.dask, "scheduler", *SCHEDULER.split(), "--scheduler-file", ready], root)
        deadline = time.monotonic() + 60
        while not (ready.exists() and ready.read_text().endswith("}")):
            assert self.scheduler.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.05)
        assert json.loads(ready.read_text())["address"] == ADDRESS

    def log(self):
        return (self.scratch / "log").read_text()

    def start(self, command, folder=None, **variables):
        env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": self.scratch, **variables}
        with open(self.scratch / "log", "ab") as log:
            options = {"cwd": folder or self.scratch, "env": env, "stdout": log, "stderr": log}
            self.started.append(subprocess.Popen([*self.inside, *command], start_new_session=True, **options))
        return self.started[-1]

    def worker_command(self, name, threads=1):
        return [*self.dask, "worker", ADDRESS, *WORKER.split(), "--name", name, "--nthreads", str(threads)]

    def worker(self, name, folder, threads=1, **variables):
        return self.start(self.worker_command(name, threads), folder, **variables)

    def distant_worker(self, name, root, then="true"):
        """It has a copy of the project at another path, and neither side can see the other's."""
        node = self.scratch / name
        node.mkdir()
        script = f"""mount -t tmpfs none "$1"; cp -r "$2/." "$1"; mount -t tmpfs none "$2"; cd "$1"; {then}
            exec {shlex.join(self.worker_command(name))}"""
        return self.start(["unshare", "--mount", "sh", "-ec", script, "sh", node, root])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
