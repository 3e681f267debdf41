"""Export metrics to Prometheus. Counters start from 0 with each start of the server, which Prometheus allows for."""

import time
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from fastapi import Response
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bringup.server.access import Caller
from bringup.server.core import Server
from bringup.server.http.context import TheCaller
from bringup.server.triggers.supervisor import Health, RepoSupervisor
from bringup.store.events import JobCarried
from bringup.store.records import RunRecord
from bringup.units import DAY

_WAITS = (0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, DAY)
_LATENCIES = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_TRIGGER_GAUGES: list[tuple[str, str, Callable[[Health], float]]] = [
    ("bringup_deliveries_waiting", "Events that have not been acted on.", itemgetter("deliveries_waiting")),
    ("bringup_statuses_waiting", "Commit statuses that have not been sent.", itemgetter("statuses_waiting")),
    ("bringup_trigger_errors", "How many kinds of work with the forge fail.", lambda health: len(health["errors"])),
]


class PrometheusMetrics(Collector):
    """This collector counts runs, jobs and requests, and reads the gauges of the queue and the triggers."""

    def __init__(self, server: Server, supervisor: RepoSupervisor) -> None:
        self._server = server
        self._supervisor = supervisor
        self.registry = registry = CollectorRegistry()
        by_result = ["repository", "result"]
        self._runs = Counter("bringup_runs", "Attempts of runs that ended.", by_result, registry=registry)
        self._jobs = Counter("bringup_jobs", "The jobs of those.", [*by_result, "fault"], registry=registry)
        text = "How long jobs waited for a machine."
        self._waits = Histogram("bringup_job_wait_seconds", text, buckets=_WAITS, registry=registry)
        text, labels = "The time until an answer began.", ["route", "status"]
        self.latency = Histogram("bringup_http_request_seconds", text, labels, buckets=_LATENCIES, registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)
        server.recorder.subscribe(self._count)
        server.dispatcher.subscribe(lambda entry: self._waits.observe(entry.waited))

    def show(self, caller: TheCaller) -> Response:
        """Return the response for /metrics."""
        text = generate_latest(_VisibleMetrics(self.registry, caller))
        return Response(text, media_type="text/plain; version=0.0.4")

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges as they are now."""
        yield from self._queue_gauges()
        yield from self._trigger_gauges()

    def _trigger_gauges(self) -> Iterator[Metric]:
        healths = {repo.full_name: self._supervisor.health(repo) for repo in self._server.repos.all()}
        for name, text, value_of in _TRIGGER_GAUGES:
            gauge = GaugeMetricFamily(name, text, labels=["repository"])
            for repository, health in healths.items():
                gauge.add_metric([repository], value_of(health))
            yield gauge

    def _queue_gauges(self) -> Iterator[Metric]:
        queue = self._server.dispatcher
        with queue.lock:
            waiting, running = queue.waiting(), queue.running()
            by_host = {name: list(map(host.device_state, host.capacity.devices)) for name, host in queue.hosts.items()}
        longest = max((time.time() - entry.since for entry in waiting), default=0)
        yield GaugeMetricFamily("bringup_jobs_running", "Jobs on a machine.", len(running))
        yield GaugeMetricFamily("bringup_jobs_waiting", "Jobs that wait for a machine.", len(waiting))
        yield GaugeMetricFamily("bringup_longest_wait_seconds", "How long the first of those has waited.", longest)
        yield GaugeMetricFamily(
            "bringup_jobs_held", "Jobs that wait for a reviewer.", len(self._server.approvals.held())
        )
        yield GaugeMetricFamily("bringup_draining", "1 while the server starts no jobs.", queue.is_draining)
        devices = GaugeMetricFamily("bringup_devices", "Devices by state.", labels=["machine", "state"])
        for name, states in by_host.items():
            for state in ("free", "leased", "quarantined"):
                devices.add_metric([name, state], states.count(state))
        yield devices

    def _count(self, _: Sequence[int], concluded: Sequence[RunRecord]) -> None:
        for run in concluded:
            self._runs.labels(run.info.repository, run.result).inc()
            for job in run.jobs.values():
                if job.end and not any(isinstance(event, JobCarried) for event, _ in job.history):
                    self._jobs.labels(run.info.repository, job.result, job.end.fault or "").inc()


class _VisibleMetrics(Collector):
    """This collector leaves out the samples of the repositories that a caller may not see."""

    def __init__(self, registry: CollectorRegistry, caller: Caller) -> None:
        self._registry = registry
        self._caller = caller

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            metric.samples = [
                sample
                for sample in metric.samples
                if "repository" not in sample.labels or self._caller.sees(sample.labels["repository"])
            ]
            yield metric


class TimingMiddleware:
    """This middleware measures the time until each response begins.

    A route goes by its function's name: paths and methods are the caller's to choose, and so have no bound.
    """

    def __init__(self, app: ASGIApp, latency: Histogram) -> None:
        self._app = app
        self._latency = latency

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle a request, and observe its latency."""

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("endpoint"), "__name__", "other")
                self._latency.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        started = time.perf_counter()
        await self._app(scope, receive, timed)
