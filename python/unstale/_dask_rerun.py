"""The helper of `unstale rerun --on dask:ADDRESS`: makes a task of each command, and says how it ended."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import uuid
from typing import Any

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 3
_MOST_OUTPUT = 1 << 20
_answering = threading.Lock()


def execute(request: dict[str, Any]) -> tuple[str | None, bytes]:
    """On a worker. Returns how the command failed, if it did, and its output unless that went to a log."""
    import tempfile

    import distributed

    if not os.path.isdir(request["folder"]):
        return f"Dask worker {distributed.get_worker().address} does not have the folder {request['folder']}", b""
    changes = {**request["env"], "PWD": request["folder"], "UNSTALE_SESSION": None}
    env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    state, key = distributed.get_worker().state, distributed.get_worker().get_current_task()
    try:
        with open(request["log"], "wb") if request["log"] else tempfile.TemporaryFile() as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            child = subprocess.Popen(request["argv"], cwd=request["folder"], env=env, start_new_session=True, **streams)
            code = _wait(child, lambda: getattr(state.tasks.get(key), "state", None) != "executing")
            output.seek(max(0, output.seek(0, os.SEEK_END) - _MOST_OUTPUT))
            return f"exit code {code}" if code else None, b"" if request["log"] else output.read()
    except OSError as error:
        return f"cannot start {request['argv'][0]}: {error}", b""


def _wait(child: subprocess.Popen[bytes], is_cancelled: Any) -> int:
    waiter = threading.Thread(target=child.wait, daemon=True)
    waiter.start()
    while waiter.is_alive() and not is_cancelled():
        waiter.join(0.1)
    if child.returncode != 0:
        with contextlib.suppress(ProcessLookupError):
            if sys.platform == "win32":
                child.kill()
            else:
                os.killpg(child.pid, signal.SIGINT)
                waiter.join(_GRACE_SECONDS)
                os.killpg(child.pid, signal.SIGKILL)
    return child.wait()


def _answer(**fields: object) -> None:
    with _answering:
        sys.stdout.write(json.dumps(fields) + "\n")
        sys.stdout.flush()


def _ended(number: int, future: Any) -> None:
    try:
        failure, output = future.result()
    except BaseException as error:
        failure, output = f"its Dask task ended with {type(error).__name__}", b""
    sys.stderr.buffer.write(output)
    sys.stderr.flush()
    _answer(id=number, failure=failure)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise OSError("Dask is not installed; pip install 'unstale[dask]'") from None
    if address.endswith(".json"):
        os.stat(address)
        return distributed.Client(scheduler_file=address, timeout=_CONNECT_SECONDS)
    return distributed.Client(address, timeout=_CONNECT_SECONDS)


def main(address: str) -> None:
    try:
        client = _connect(address)
    except (OSError, ValueError) as error:
        return _answer(failure=str(error))
    from ._dask import _links

    # This process records nothing, so its cluster needs no plugins.
    _links[client] = None
    with client:
        _answer(threads=sum(client.nthreads().values()))
        futures = {}
        for request in map(json.loads, sys.stdin.buffer):
            number = request["id"]
            if "argv" in request:
                # As one string, in which Dask looks for no keys.
                futures[number] = client.submit(_task, json.dumps(request), key=f"unstale-{uuid.uuid4().hex}")
                futures[number].add_done_callback(lambda future, number=number: _ended(number, future))
            else:
                futures[number].cancel()


def _task(request: str) -> tuple[str | None, bytes]:
    return execute(json.loads(request))


if __name__ == "__main__":
    main(sys.argv[1])
