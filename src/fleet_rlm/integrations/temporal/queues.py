"""The `JobQueues` protocol on Temporal. The SDK is asynchronous, so it gets an event loop in a thread of its own."""

import asyncio
import hashlib
import logging
import re
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from fleet_rlm.domain.errors import FleetError, Pause
from fleet_rlm.domain.jobs import Handler, Job
from fleet_rlm.domain.text import one_line
from fleet_rlm.domain.threads import in_background
from fleet_rlm.integrations.temporal.workflow import ACTIVITY, JobWorkflow

_TIMEOUT = timedelta(seconds=10)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    address: str
    namespace: str
    heartbeat_seconds: float
    api_key: str | None = field(default=None, repr=False)
    tls: bool | None = None
    """If it is not given, TLS is on with a key or any certificate."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


class TemporalQueues:
    def __init__(self, server: Server) -> None:
        """Connect, and check the namespace. Raises `FleetError`."""
        self._server, self._workers = server, list[Worker]()
        self._watching: set[Future[None]] = set()
        self._cancelling: set[Future[None]] = set()
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            self._client = self._portal.call(self._connect)
            self._stop_loop = stack.pop_all().close

    async def _connect(self) -> Client:
        server = self._server
        paths = server.ca_file, server.cert_file, server.key_file
        try:
            files = [path.read_bytes() if path else None for path in paths]
        except OSError as error:
            raise FleetError(
                f"Cannot read {error.filename}: {error.strerror}. Check Temporal's TLS settings."
            ) from None
        tls = TLSConfig(server_root_ca_cert=files[0], client_cert=files[1], client_private_key=files[2])
        uses_tls = bool(server.api_key or any(files)) if server.tls is None else server.tls
        # The SDK's own log would repeat every failed poll of an outage on stderr.
        runtime = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off")))
        try:
            async with asyncio.timeout(_TIMEOUT.total_seconds()):
                client = await Client.connect(
                    server.address,
                    namespace=server.namespace,
                    api_key=server.api_key,
                    tls=uses_tls and tls,
                    runtime=runtime,
                )
                await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=server.namespace))
        except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
            raise FleetError(_explain(server, error)) from None
        return client

    def start(self, queue: str, job: Job) -> Future[None]:
        return self._spawn(self._run(queue, job), self._watching)

    def cancel(self, job: Job) -> None:
        self._spawn(self._cancel(job), self._cancelling)

    def serve(self, queue: str, slots: int, handler: Handler) -> Future[None]:
        return self._portal.start_task_soon(self._serve, queue, slots, handler)

    def close(self) -> None:
        wait(list(self._cancelling), 3)
        for future in [*self._watching, *self._cancelling]:
            future.cancel()
        wait([self._portal.start_task_soon(self._shut_down, worker) for worker in self._workers])
        self._portal.call(self._portal.stop, True)
        self._stop_loop()

    def _spawn(self, work: Coroutine[Any, Any, None], among: set[Future[None]]) -> Future[None]:
        among.add(future := self._portal.start_task_soon(lambda: work))
        future.add_done_callback(among.discard)
        return future

    async def _run(self, queue: str, job: Job) -> None:
        """Start a job's workflow and wait for its end, through any outage of the server."""
        handle, seconds = None, self._server.heartbeat_seconds
        while True:
            try:
                handle = handle or await self._client.start_workflow(
                    JobWorkflow.run,
                    args=(job, seconds),
                    id=_id_of(job),
                    task_queue=queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=timedelta(seconds=min(max(seconds / 2, 1), 10)),
                )
                await handle.result()
                return
            except WorkflowFailureError:  # It was cancelled, or someone ended it in Temporal.
                return
            except RPCError as error:
                if handle and error.status == RPCStatusCode.NOT_FOUND:
                    return
                _log.warning("Temporal failed, and is tried again: %s", error.message)
                await asyncio.sleep(1)

    async def _cancel(self, job: Job) -> None:
        with suppress(RPCError):  # The database refuses the job's writes in any case.
            await self._client.get_workflow_handle(_id_of(job)).cancel(rpc_timeout=_TIMEOUT)

    async def _serve(self, queue: str, slots: int, handler: Handler) -> None:
        beat = min(self._server.heartbeat_seconds / 5, 2)

        @activity.defn(name=ACTIVITY)
        async def run(job: Job) -> None:
            """Heartbeat while a thread does the job. Temporal's cancellation becomes our own stop signal."""
            stop, delivery = threading.Event(), activity.info().attempt
            work = asyncio.wrap_future(in_background(lambda: _failure_of(handler, job, delivery, stop)))
            while not work.done():
                try:
                    await asyncio.wait([work], timeout=beat)
                    activity.heartbeat()
                except asyncio.CancelledError:
                    stop.set()
            if failure := work.result():
                raise ApplicationError(failure, category=ApplicationErrorCategory.BENIGN)

        # One poll at a time and no cached workflows, since whatever is sent to a frozen machine must time out first.
        one = PollerBehaviorSimpleMaximum(1)
        worker = Worker(
            self._client,
            task_queue=queue,
            workflows=[JobWorkflow],
            activities=[run],
            max_concurrent_activities=slots,
            max_cached_workflows=0,
            activity_task_poller_behavior=one,
            workflow_task_poller_behavior=one,
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=beat),
        )
        self._workers.append(worker)
        try:
            await worker.run()
        except RuntimeError as error:
            raise FleetError(_explain(self._server, error.__cause__ or error)) from None

    async def _shut_down(self, worker: Worker) -> None:
        with suppress(TimeoutError):  # It tells the server, which may be down.
            await asyncio.wait_for(worker.shutdown(), 30)


def _failure_of(handler: Handler, job: Job, delivery: int, stop: threading.Event) -> str | None:
    """Do a job, and return the kind of any failure. The message could quote code, so it stays out of Temporal."""
    try:
        handler(job, delivery, stop)
    except (Exception, Pause) as error:  # noqa: BLE001 - The handler has reported it.
        return type(error).__name__
    return None


def _id_of(job: Job) -> str:
    feature = job.feature if len(job.feature.encode()) <= 100 else hashlib.sha256(job.feature.encode()).hexdigest()
    return "/".join(map(str, filter(None, (job.mission, job.started_at, job.kind, feature, job.number))))


def _explain(server: Server, error: BaseException) -> str:
    status, where = error.status if isinstance(error, RPCError) else None, f"Temporal at {server.address}"
    if status == RPCStatusCode.NOT_FOUND:
        return f"{where} has no namespace {server.namespace!r}. Create it, or set FLEET_RLM_TEMPORAL_NAMESPACE."
    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
        return f"{where} refused us. Check FLEET_RLM_TEMPORAL_API_KEY and FLEET_RLM_TEMPORAL_NAMESPACE."
    # The SDK nests the cause in the dump of a Rust value, where it is the last text in quotes.
    quoted = re.findall(r'(?:message|error): "([^"]+)"', str(error))
    cause = one_line(quoted[-1] if quoted else str(error), 300).rstrip(".") or "there was no answer"
    return f"{where} cannot be used: {cause}. Check the server, FLEET_RLM_TEMPORAL_ADDRESS and its TLS settings."
