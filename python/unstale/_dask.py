"""The driver's side of Dask: puts plugins on each cluster that is given work, and fetches what they saw."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _native
from ._fallback import _AfterImport

TOKEN = os.urandom(16)
_TIMEOUT = 30
_lock = threading.RLock()
# By client. `None` for one whose cluster cannot be observed.
_links: dict[Any, _Link | None] = {}


class _Link:
    def __init__(self, client: Any) -> None:
        from ._dask_plugins import install

        install(client)
        self.client = client
        self.heard = _native.Cluster()
        self.cursor = 0

    def fetch(self) -> None:
        client = self.client
        if client.status != "running":
            raise ConnectionError(client.status)

        async def ask() -> Any:
            # On the event loop, every future that the program has dropped is gone. The scheduler learns that later.
            return await client.scheduler.unstale_news(client=client.id, cursor=self.cursor, holds=bool(client.futures))

        news = client.sync(ask, callback_timeout=_TIMEOUT)
        self.cursor += len(news["batches"])
        self.heard.add([tuple(batch) for batch in news["batches"]], news["owners"])
        if news["missed"]:
            _native.cluster_missed(news["missed"])


@functools.cache
def watch() -> None:
    """`distributed` is imported, or is about to be."""
    if hasattr(sys.modules.get("distributed"), "Client"):
        if sys.modules["distributed"].Client._instances:
            _native.cluster_missed("a Dask client was made before unstale was imported")
        _patch("distributed.client")
        _patch("distributed.deploy.cluster")
    else:
        sys.meta_path.insert(0, _AfterImport(frozenset(["distributed.client", "distributed.deploy.cluster"]), _patch))


def _patch(name: str) -> None:
    module = sys.modules[name]
    if name == "distributed.client":
        _before(module.Client, "_graph_to_futures", _submitting)
        _before(module.Client, "gather", _gathering)
        _before(module.Future, "result", lambda future, *_, **__: _gathering(future.client))
        _before(module.Client, "run", lambda _, function=None, *args, **kwargs: _native.shipped(function))
        _before(module.Client, "close", _closing)
        _before(module.Client, "shutdown", _closing)
    else:
        _before(module.Cluster, "close", _cluster_closing)


def _before(owner: type, name: str, hook: Callable[..., None]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        _native.cluster_missed(f"this release of distributed has no {owner.__name__}.{name}")
    elif not hasattr(original, "_unstale"):

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            try:
                hook(*args, **kwargs)
            except Exception as error:
                _native.cluster_missed(f"observing Dask failed with {type(error).__name__}")
            return original(*args, **kwargs)

        method.__dict__["_unstale"] = True
        setattr(owner, name, method)


def _submitting(client: Any, /, *_: Any, actors: Any = None, **__: Any) -> None:
    if actors:
        _native.cluster_missed("Dask actors work outside tasks")
    # Tasks that a task submits are followed by the scheduler.
    if client in _links or client.status in ("closing", "closed") or client.id.startswith("Client-worker-"):
        return
    with _lock:
        if client not in _links:
            if not _links:
                # Dask's own handlers, which close everything, were registered earlier and so run later.
                atexit.register(_exiting)
            try:
                if client.asynchronous:
                    _native.cluster_missed("an asynchronous Dask client was used")
                else:
                    _links[client] = _Link(client)
            finally:
                _links.setdefault(client, None)


def _gathering(client: Any, /, *_: Any, **__: Any) -> None:
    """The futures may be another client's work."""
    if client is not None and not client.asynchronous:
        _submitting(client)


def collect() -> None:
    """Tell the session what has been done for each client since the last time."""
    for client in list(_links):
        _fetch(client)


def _fetch(client: Any) -> None:
    # On the client's own event loop, waiting for it would hang.
    if (link := _links.get(client)) and not client.asynchronous:
        with _lock:
            try:
                link.fetch()
            except Exception:
                _links[client] = None
                _native.cluster_missed("the Dask scheduler was gone before it reported")


def _closing(client: Any, /, *_: Any, **__: Any) -> None:
    if not client.asynchronous:
        _fetch(client)
        _links.pop(client, None)


def _cluster_closing(cluster: Any, /, *_: Any, **__: Any) -> None:
    for client in list(_links):
        if client.scheduler is not None and client.scheduler.address == cluster.scheduler_address:
            _closing(client)


def _exiting() -> None:
    for client in list(_links):
        _closing(client)
