"""The cluster's side of Dask. This module is sent by value, so that a machine without unstale still works.

The scheduler marks each task with an owner: a client, between two of its run boundaries. A worker reports a function
or a file once for each owner. A report goes up the stream that then says that the task is done, so no result arrives
without it, even if the worker dies the next moment.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import cloudpickle
from distributed import SchedulerPlugin, WorkerPlugin

NAME = "unstale"
# The owner of tasks that other tasks submit, and of results that were there before the plugins.
NESTED = "nested"
UNSEEN = "unseen"
MOST_BYTES = 256 << 20


class Ledger(SchedulerPlugin):  # type: ignore[misc]
    name = NAME
    idempotent = True

    def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.batches: list[Any] = []
        self.size = 0
        self.epochs: dict[str, int] = {}
        # By owner: those whose results it has used.
        self.lenders: dict[str, set[str]] = {}
        scheduler.handlers["unstale_news"] = self.news
        for task in scheduler.tasks.values():
            if task.run_spec is not None:
                task.annotations = {**(task.annotations or {}), NAME: UNSEEN}
        for client, state in scheduler.clients.items():
            self.borrow(client, state.wants_what)
        desire = scheduler.stream_handlers["client-desires-keys"]

        def desiring(keys: Any, client: str, **more: Any) -> None:
            """A future has come to the client from a dataset, a variable or a queue."""
            desire(keys=keys, client=client, **more)
            self.borrow(client, filter(None, map(scheduler.tasks.get, keys)))

        scheduler.stream_handlers["client-desires-keys"] = desiring

    def borrow(self, client: str, tasks: Any) -> None:
        owner = self.owner(client)
        self.lenders.setdefault(owner, set()).update((task.annotations or {}).get(NAME, owner) for task in tasks)

    def owner(self, client: str) -> str:
        return NESTED if client.startswith("Client-worker-") else f"{client}/{self.epochs.get(client, 0)}"

    def update_graph(self, scheduler: Any, *, client: str, tasks: list[Any], **_: Any) -> None:
        owner = self.owner(client)
        lenders = self.lenders.setdefault(owner, set())
        for key in tasks:
            task = scheduler.tasks[key]
            if task.annotations is None:
                task.annotations = {}
            lenders.add(task.annotations.setdefault(NAME, owner))
            for needed in task.dependencies:
                lenders.add((needed.annotations or {}).get(NAME, owner))
        if owner == NESTED:
            for worker in scheduler.workers.values():
                for task in worker.processing:
                    self.lenders.setdefault((task.annotations or {}).get(NAME, NESTED), set()).add(NESTED)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == NAME and self.size <= MOST_BYTES:
            self.size += len(msg[2] or b"")
            self.batches.append(msg)

    def news(self, client: str, cursor: int, holds: bool) -> dict[str, Any]:
        """The reports since `cursor`, and the owners that the client rests on, its own first. Then a new one begins."""
        owners: list[str] = []
        waiting = [self.owner(client)]
        while waiting:
            if (owner := waiting.pop()) not in owners:
                owners.append(owner)
                waiting.extend(self.lenders.get(owner, ()))
        self.epochs[client] = self.epochs.get(client, 0) + 1
        if holds and client in self.scheduler.clients:
            self.borrow(client, self.scheduler.clients[client].wants_what)
        missed = None
        if UNSEEN in owners:
            missed = "a Dask result was computed before it could be observed"
        if self.size > MOST_BYTES:
            missed = "the Dask scheduler holds too many reports; restart it"
        return {"batches": self.batches[cursor:], "owners": owners, "missed": missed}


class Reporter(WorkerPlugin):  # type: ignore[misc]
    name = NAME
    idempotent = True

    def __init__(self) -> None:
        self.driver = identity()

    def setup(self, worker: Any) -> None:
        self.worker = worker
        self.label = worker.address if worker.name == worker.address else f"{worker.name} ({worker.address})"
        self.running: dict[Any, str] = {}
        self.owners: set[str] = set()
        self.native: Any = None
        # Threads of a driver are observed as part of it.
        self.in_driver = self.driver == identity()
        if not self.in_driver:
            with contextlib.suppress(Exception):
                native = __import__("unstale")._native
                native.serve()
                self.native = native

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if self.in_driver:
            return
        if finish == "executing":
            owner = self.running[key] = (self.worker.state.tasks[key].annotations or {}).get(NAME, UNSEEN)
            if owner not in self.owners:
                self.report()
                self.owners = set(self.running.values())
                if self.native:
                    self.native.report_again()
                self.send(b"")
        elif key in self.running and finish not in ("long-running", "cancelled", "resumed"):
            del self.running[key]
            self.report()

    def report(self) -> None:
        if self.native and (batch := self.native.take_batch()):
            self.send(batch)

    def send(self, batch: bytes) -> None:
        self.worker.log_event(NAME, (self.label, list(self.owners), batch if self.native else None))


def identity() -> tuple[int, bytes | None]:
    """Of this process, among all the machines."""
    return os.getpid(), getattr(sys.modules.get("unstale._dask"), "TOKEN", None)


def install(client: Any) -> None:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    client.register_plugin(Ledger())
    client.register_plugin(Reporter())
