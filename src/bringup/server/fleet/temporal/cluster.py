"""Call Temporal, for the server and for its agents. Only names and ids go there."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import HistoryEventFilterType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as calls
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, HttpConnectProxyConfig, RetryConfig, RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import Worker

from bringup.server.fleet.temporal.address import TemporalAddress, TemporalUnreachable

log = logging.getLogger("bringup")

_CALL = timedelta(seconds=10)
_LONG_CALL = timedelta(seconds=70)
_MIN_POLL_SECONDS = 3  # Temporal refuses to wait for less than 2
_RUNTIME = Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


ACTIVITY = "job"
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.1), backoff_coefficient=1)
_FOR_EVER = timedelta(days=3650)  # a job keeps to its own timeout-minutes


@workflow.defn(name="bringup-job", sandboxed=False)
class JobWorkflow:
    """This Temporal workflow has one activity, which stands for a job on an agent."""

    @workflow.run
    async def run(self, queue: str, silence_seconds: float, offer_seconds: float) -> str:
        """Offer the job to its agent, and wait for its end.

        After a silence the activity is offered again, and an agent that still runs the job takes it again.
        """
        try:
            await workflow.execute_activity(
                ACTIVITY,
                activity_id=ACTIVITY,
                task_queue=queue,
                heartbeat_timeout=timedelta(seconds=silence_seconds),
                schedule_to_start_timeout=timedelta(seconds=offer_seconds),
                start_to_close_timeout=_FOR_EVER,
                retry_policy=_RETRY,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError:
            return "unanswered"
        return "ended"


class Cluster:
    """This is a connection to Temporal.

    Each call raises TemporalUnreachable and none retries: its caller must know of an outage.
    """

    def __init__(self, client: Client, fleet: str) -> None:
        self._client = client
        self._service = client.workflow_service
        self._namespace = client.namespace
        self._prefix = f"bringup-{fleet}"

    @classmethod
    async def connect(cls, address: TemporalAddress, fleet: str) -> Cluster:
        """Connect to a cluster.

        `fleet` keeps this server's workflows and queues apart from those of others on the same cluster.
        """
        tls = TLSConfig(address.authority, client_cert=address.certificate, client_private_key=address.key)
        try:
            client = await Client.connect(
                address.target,
                namespace=address.namespace,
                api_key=address.api_key,
                tls=address.tls and tls,
                http_connect_proxy_config=HttpConnectProxyConfig(f"unix:{address.socket}") if address.socket else None,
                grpc_compression=GrpcCompression.NONE,
                retry_config=RetryConfig(max_retries=1),
                runtime=_RUNTIME,
            )
            await client.workflow_service.describe_namespace(
                calls.DescribeNamespaceRequest(namespace=address.namespace), timeout=_CALL
            )
        except (RuntimeError, RPCError, ValueError) as error:
            raise TemporalUnreachable(str(error)) from None
        return cls(client, fleet)

    async def run_worker(self) -> None:
        """Run the workflows' own code, for ever."""
        while True:
            try:
                await Worker(self._client, task_queue=self._prefix, workflows=[JobWorkflow]).run()
            except RuntimeError as error:
                log.warning("Temporal's worker has failed, and is started again: %s", error)
                await asyncio.sleep(1)

    async def start_job(self, job: str, agent: str, silence_seconds: float, offer_seconds: float) -> bool:
        """Start the job's workflow. Returns False if it is running already."""
        with _translating_errors(), suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                JobWorkflow.run,
                args=[self._named(agent), silence_seconds, offer_seconds],
                id=self._named(job),
                task_queue=self._prefix,
                request_eager_start=True,
                rpc_timeout=_CALL,
            )
            return True
        return False

    async def await_end(self, job: str) -> None:
        """Wait until the job's workflow has ended."""
        request = calls.GetWorkflowExecutionHistoryRequest(
            namespace=self._namespace,
            execution=WorkflowExecution(workflow_id=self._named(job)),
            wait_new_event=True,
            history_event_filter_type=HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT,
        )
        with _translating_errors():
            while not (await self._service.get_workflow_execution_history(request, timeout=_LONG_CALL)).history.events:
                pass

    async def next_job(self, agent: str, seconds: float) -> str | None:
        """Wait for the next job on an agent's queue, and return its id."""
        request = calls.PollActivityTaskQueueRequest(
            namespace=self._namespace, task_queue=TaskQueue(name=self._named(agent)), identity=agent
        )
        with _translating_errors(unless=RPCStatusCode.DEADLINE_EXCEEDED):
            timeout = timedelta(seconds=max(seconds, _MIN_POLL_SECONDS))
            task = await self._service.poll_activity_task_queue(request, timeout=timeout)
            return task.workflow_execution.workflow_id.removeprefix(self._named("")) or None
        return None

    async def heartbeat(self, job: str) -> None:
        """Send a job's heartbeat. One that is too late is dropped, and the job is then on its agent's queue again."""
        request = calls.RecordActivityTaskHeartbeatByIdRequest(
            namespace=self._namespace, workflow_id=self._named(job), activity_id=ACTIVITY
        )
        with _translating_errors(unless=RPCStatusCode.NOT_FOUND):
            await self._service.record_activity_task_heartbeat_by_id(request, timeout=_CALL)

    async def cancel(self, job: str) -> None:
        """Cancel a job's workflow, so that its activity is not offered again after a silence."""
        with _translating_errors(unless=RPCStatusCode.NOT_FOUND):
            await self._client.get_workflow_handle(self._named(job)).cancel(rpc_timeout=_CALL)

    async def complete_job(self, job: str) -> None:
        """Complete a job's activity."""
        request = calls.RespondActivityTaskCompletedByIdRequest(
            namespace=self._namespace, workflow_id=self._named(job), activity_id=ACTIVITY
        )
        with _translating_errors(unless=RPCStatusCode.NOT_FOUND):
            await self._service.respond_activity_task_completed_by_id(request, timeout=_CALL)

    def _named(self, name: str) -> str:
        return f"{self._prefix}/{name}"


@contextmanager
def _translating_errors(unless: RPCStatusCode | None = None) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != unless:
            raise TemporalUnreachable(error.message) from None
