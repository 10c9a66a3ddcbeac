"""Workers on a Dask cluster.

A Dask worker hands each job to a process of its own, as this machine does, so a job can crash or be stopped without
harm to the cluster. The data goes to a worker when it first needs it.
"""

import asyncio
import pickle
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stacker.core import StackerError, log, require
from stacker.parallel.calls import JobCall
from stacker.parallel.processes import local_workers
from stacker.parallel.shared_memory import SharedFile
from stacker.parallel.workers import WorkerLost, Workers, settle
from stacker.store.code import dumps
from stacker.store.origins import versions

# Seconds to wait for the scheduler, and for a cluster without workers to get one.
_CONNECTING, _WITHOUT_WORKERS = 10, 60


class ClusterWorkers(Workers):
    """Runs jobs on a Dask cluster, given a client or a scheduler's address. A lost worker's jobs run elsewhere."""

    is_local = False

    def __init__(self, client: Any) -> None:
        self.client = client = _connect(client)
        self._tokens: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._sending = threading.Lock()
        try:
            client.wait_for_workers(1, timeout=_WITHOUT_WORKERS)
        except TimeoutError:
            raise StackerError("The Dask cluster has no workers. Start some with `dask worker ADDRESS`.") from None
        self._check()
        self.size = sum(client.nthreads().values())

    def _check(self, addresses: list[str] | None = None) -> None:
        """Refuse workers whose versions differ from this process's, which the cache keys name."""
        answers = self.client.run(_versions, workers=addresses, on_error="return")
        for address, theirs in answers.items():
            if isinstance(theirs, Exception):
                raise StackerError(f"The Dask worker {address} cannot run stacker ({theirs}). Install it there.")
            for name, ours in versions().items():
                if theirs.get(name, ours).partition("+")[0] != ours.partition("+")[0]:
                    raise StackerError(
                        f"The Dask worker {address} has {name} {theirs[name]}, and this process has {ours}. "
                        "Install the same on both, and restart the worker."
                    )

    def has_gpu(self) -> bool:
        return all(self.client.run(_has_gpu).values())

    def warm(self, *modules: str) -> None:
        self.client.run(_warm, modules, on_error="ignore")

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        future, call = Future[Any](), JobCall.of(function, *arguments, threads=threads)
        threading.Thread(target=settle, args=(future, lambda: self._run(future, shared, call)), daemon=True).start()
        return future

    def _run(self, future: Future[Any], shared: Any, call: JobCall) -> Any:
        """Submit a call until a worker has run it, sending the data to each worker that turns out to lack it."""
        token, where = self._tokens.setdefault(shared, uuid.uuid4().hex), dict[str, Any]()
        while True:
            address, answer = self._await(future, self.client.submit(_relay, token, call, pure=False, **where))
            if answer:
                result, warnings = answer
                for warning in warnings:
                    log.warning("On %s, %s", address, warning)
                return result
            began = time.time()
            # If the worker is lost meanwhile, the job goes to another, which will ask in its turn.
            with suppress(OSError), self._sending:
                self._send(shared, token, [address])
            call = replace(call, waited=call.waited + time.time() - began)
            where = {"workers": [address], "allow_other_workers": True}

    def _await(self, future: Future[Any], remote: Any) -> Any:
        """Wait for a Dask future, unless the job is stopped or the cluster loses all its workers."""
        from distributed import KilledWorker

        future.add_done_callback(lambda _: remote.release())
        had_workers = time.monotonic()
        while not future.done():
            try:
                return remote.result(timeout=1)
            except KilledWorker:
                raise WorkerLost("Several Dask workers were lost while they ran it. Check their memory.") from None
            except TimeoutError:
                if self.client.nthreads():
                    had_workers = time.monotonic()
                elif time.monotonic() - had_workers > _WITHOUT_WORKERS:
                    raise WorkerLost("The Dask cluster has lost all its workers. Start some again.") from None
        raise CancelledError

    def _send(self, shared: Any, token: str, worker: list[str]) -> None:
        """Send the data to a worker that lacks it, with how far that worker's clock is ahead."""
        if all(self.client.run(_holds, token, workers=worker).values()):
            return
        self._check(worker)
        log.info("Sending the data to %s.", *worker)
        before = time.time()
        (theirs,) = self.client.run(lambda: time.time(), workers=worker).values()
        self.client.run(_receive, token, dumps(shared), theirs - (before + time.time()) / 2, workers=worker)


def _connect(client: Any) -> Any:
    distributed = require("distributed", "dask")
    if isinstance(client, distributed.Client):
        return client
    if not isinstance(client, str) or not client.startswith(("tcp://", "tls://")):
        raise StackerError(f"{client!r} is no Dask client or scheduler address. Write one like tcp://10.0.0.5:8786.")
    try:
        return distributed.Client(client, timeout=_CONNECTING, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError) as error:
        raise StackerError(
            f"No Dask scheduler answers at {client} ({error}). Check the address, or start one with `dask scheduler`."
        ) from None


# The rest runs on the Dask workers. Each holds the data of the last few competitions, with how far its clock is ahead.
_RECEIVED: deque[tuple[str, SharedFile, float]] = deque(maxlen=3)


def _versions() -> dict[str, str]:
    """`versions`, wrapped: Dask reads a function's signature, which a cached one lacks."""
    return versions()


async def _has_gpu(dask_worker: Any) -> bool:
    """Probe in a thread, since a probe would block the worker's heartbeat."""
    return await asyncio.to_thread(local_workers(dask_worker.state.nthreads).has_gpu)


def _warm(modules: tuple[str, ...], dask_worker: Any) -> None:
    local_workers(dask_worker.state.nthreads).warm(*modules)


def _holds(token: str) -> bool:
    return any(known == token for known, _, _ in _RECEIVED)


def _receive(token: str, content: bytes, ahead: float) -> None:
    _RECEIVED.append((token, SharedFile(pickle.loads(content)), ahead))


def _relay(token: str, call: JobCall) -> tuple[str, tuple[Any, list[str]] | None]:
    """Run a call in a child process, and stop it if the task is cancelled or its client is gone.

    Returns this worker's address, and the result with any warnings; or `None` for those if it lacks the data.
    """
    from distributed import get_worker

    worker = get_worker()
    if (data := next((entry for entry in list(_RECEIVED) if entry[0] == token), None)) is None:
        return worker.address, None
    task, pool = worker.state.tasks[worker.get_current_task()], local_workers(worker.state.nthreads)
    call, warnings = replace(call, threads=min(call.threads, pool.size), clock_ahead=data[2]), list[str]()
    future = pool.submit_call(call, data[1], warnings.append)
    while not wait([future], 0.1).done:
        if task.state == "cancelled":
            pool.stop(future)
    return worker.address, (future.result(), warnings)
