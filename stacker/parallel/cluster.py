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
from dataclasses import dataclass, replace
from typing import Any

from stacker.core import StackerError, log, require
from stacker.parallel.calls import JobCall
from stacker.parallel.processes import local_workers
from stacker.parallel.workers import WorkerLost, abandon, settle
from stacker.store.code import dumps
from stacker.store.origins import versions

# Seconds to wait for the scheduler, and for a cluster without workers to get one.
_CONNECTING, _WITHOUT_WORKERS = 10, 60


@dataclass(frozen=True)
class _Lacking:
    """The answer of a worker that does not hold the data yet."""

    address: str


@dataclass(frozen=True)
class _Answer:
    """A job's result, and what its worker has to tell the user."""

    value: Any
    warnings: list[str]


class ClusterWorkers:
    """`client` is a `distributed.Client` or a scheduler's address. Dask runs a lost worker's jobs again elsewhere."""

    def __init__(self, client: Any) -> None:
        self.client = client = _connect(client)
        self._tokens: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._sending = threading.Lock()
        try:
            client.wait_for_workers(1, timeout=_WITHOUT_WORKERS)
        except TimeoutError:
            raise StackerError("The Dask cluster has no workers. Start some with `dask worker ADDRESS`.") from None
        self._check(None)
        self.size = sum(client.nthreads().values())

    def _check(self, addresses: list[str] | None) -> None:
        """Keys name this process's versions, so the workers must have the same."""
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
        request = self._tokens.setdefault(shared, uuid.uuid4().hex), call
        work = future, lambda: self._see_through(future, shared, request)
        threading.Thread(target=settle, args=work, daemon=True).start()
        return future

    def _see_through(self, future: Future[Any], shared: Any, request: tuple[str, JobCall]) -> Any:
        where: dict[str, Any] = {}
        while True:
            result = self._await(future, self.client.submit(_relay, *request, pure=False, **where))
            if isinstance(result, _Answer):
                for warning in result.warnings:
                    log.warning("%s", warning)
                return result.value
            began = time.time()
            # If the worker is lost meanwhile, the job goes to another, which will ask in its turn.
            with suppress(OSError), self._sending:
                self._send(shared, request[0], [result.address])
            request = request[0], replace(request[1], waited=request[1].waited + time.time() - began)
            where = {"workers": [result.address], "allow_other_workers": True}

    def _await(self, future: Future[Any], remote: Any) -> Any:
        from distributed import KilledWorker

        future.add_done_callback(lambda _: remote.release())
        staffed = time.monotonic()
        while not future.done():
            try:
                return remote.result(timeout=1)
            except KilledWorker:
                raise WorkerLost("Several Dask workers were lost while they ran it. Check their memory.") from None
            except TimeoutError:
                if self.client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _WITHOUT_WORKERS:
                    raise WorkerLost("The Dask cluster has lost all its workers. Start some again.") from None
        raise CancelledError

    def _send(self, shared: Any, token: str, worker: list[str]) -> None:
        if all(self.client.run(_holds, token, workers=worker).values()):
            return
        self._check(worker)
        log.info("Sending the data to %s.", *worker)
        before = time.time()
        (theirs,) = self.client.run(_clock, workers=worker).values()
        self.client.run(_receive, token, dumps(shared), theirs - (before + time.time()) / 2, workers=worker)

    def stop(self, future: Future[Any]) -> None:
        abandon(future)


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


# The rest runs on the Dask workers. Each holds the data of the last few problems, with how far its clock is ahead.
_HELD: deque[tuple[str, Any, float]] = deque(maxlen=3)


def _versions() -> dict[str, str]:
    """Dask reads a function's signature, which a cached one lacks."""
    return versions()


async def _has_gpu(dask_worker: Any) -> bool:
    """In a thread, since a probe would block the worker's heartbeat."""
    return await asyncio.to_thread(local_workers(dask_worker.state.nthreads).has_gpu)


def _clock() -> float:
    return time.time()


def _warm(modules: tuple[str, ...], dask_worker: Any) -> None:
    local_workers(dask_worker.state.nthreads).warm(*modules)


def _holds(token: str) -> bool:
    return any(valid == token for valid, _, _ in _HELD)


def _receive(token: str, content: bytes, ahead: float) -> None:
    _HELD.append((token, pickle.loads(content), ahead))


def _relay(token: str, call: JobCall) -> _Answer | _Lacking:
    """The job ends once nobody wants its result: it was stopped, or its client is gone."""
    from distributed import get_worker

    worker = get_worker()
    if (valid := next((entry for entry in list(_HELD) if entry[0] == token), None)) is None:
        return _Lacking(worker.address)
    task, pool = worker.state.tasks[worker.get_current_task()], local_workers(worker.state.nthreads)
    call, warnings = replace(call, threads=min(call.threads, pool.size), clock_ahead=valid[2]), list[str]()
    future = pool.submit_call(call, valid[1], lambda text: warnings.append(f"On {worker.address}, {text}"))
    while not wait([future], 0.1).done:
        if task.state == "cancelled":
            pool.stop(future)
    return _Answer(future.result(), warnings)
