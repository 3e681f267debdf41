"""Serve the routes that agents call. They are no public API, and change with `PROTOCOL`."""

import asyncio
import re
import time
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from bringup.agent.event_frames import MAX_BATCH_BYTES
from bringup.agent.protocol import NAME_HEADER, NAME_PATTERN, SESSION_HEADER, JobPayload
from bringup.errors import BringupError, Gone, quoted
from bringup.server.fleet import shells
from bringup.server.fleet.callers import TheFleet, TheHost, TheJobInputs, ThePlacement, calling_host, session_of
from bringup.server.fleet.host import AgentSession
from bringup.server.fleet.models import AgentReport, Heartbeat, JoinRequest, RpcReply, read_batch
from bringup.server.fleet.outdated_agents import checked_protocol, downgraded_payload, missing_feature
from bringup.server.fleet.request_memory import AgentRoute, memory_of, parsed_size
from bringup.server.http.api.models import raw_json_response
from bringup.server.http.context import MIB, audit, body_limit, token_of

router = APIRouter(prefix="/api/agent", include_in_schema=False, route_class=AgentRoute)
router.include_router(shells.router)


@router.post("/join")
def join(fields: dict[str, object], fleet: TheFleet, request: Request) -> Response:
    """Let an agent join. Its protocol is checked first, since another one may send anything."""
    protocol = checked_protocol(str(fields.get("version")), fields.pop("protocol", None))
    name, token = request.headers.get(NAME_HEADER, ""), token_of(request)
    if not (token and re.fullmatch(NAME_PATTERN, name) and request.headers.get(SESSION_HEADER)):
        raise BringupError(f"an agent cannot be called {quoted(name)}, or be without a session")
    try:
        join_request = JoinRequest.model_validate(fields)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))[:200]
        raise BringupError(f"the server cannot take this agent's {place}: {error.errors()[0]['msg'].lower()}") from None
    session = AgentSession(token.id, join_request.seat, session_of(request), join_request.version, protocol)
    fleet.join(name, session, join_request.report)
    audit(request, "agent.join", name)
    capacity, offer = fleet.named(name).capacity, join_request.report.offer
    refused = [label for label in (*offer.needs, *offer.image_labels) if not capacity.has([label])]
    accepted = {"labels": capacity.labels, "group": capacity.group, "refused_labels": refused}
    return raw_json_response({"home": fleet.server.home.path, **accepted})


@router.put("/report", status_code=204)
def receive_report(report: AgentReport, host: TheHost, fleet: TheFleet) -> None:
    """Take an agent's report of its machine."""
    fleet.report(host, report)


@router.post("/leave", status_code=204)
def leave(host: TheHost, fleet: TheFleet) -> None:
    """Take note that an agent has stopped."""
    fleet.leave(host)


@router.post("/poll")
async def poll(heartbeat: Heartbeat, host: TheHost, fleet: TheFleet, request: Request) -> Response:
    """Take an agent's heartbeat, and respond with its desired state when that changes."""
    session, host.seen = host.session.digest, time.time()
    if not host.is_connected:
        await run_in_threadpool(fleet.set_connected, host, session, connected=True)
    began = host.seen
    desired_state: asyncio.Future[Any] = asyncio.wrap_future(fleet.bridge.submit(fleet.bridge.poll(host, heartbeat)))
    disconnected: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        done, _ = await asyncio.wait([desired_state, disconnected], return_when=asyncio.FIRST_COMPLETED)
    finally:
        desired_state.cancel()
        disconnected.cancel()
    if desired_state in done:
        await calling_host(request)  # another process may have taken the name meanwhile
        return raw_json_response(desired_state.result())
    if host.seen == began and not fleet.server.stop.stopped:
        await run_in_threadpool(fleet.set_connected, host, session, connected=False)
    return Response(status_code=503)


@router.put("/errands/{rpc_id}", status_code=204, dependencies=[body_limit(4 * MIB)])
async def receive_rpc_reply(rpc_id: str, request: Request, host: TheHost, fleet: TheFleet) -> None:
    """Take the reply to an RPC."""
    memory_of(request).reserve(parsed_size(body := await request.body()))
    try:
        reply = RpcReply.model_validate_json(body)
    except ValidationError:
        raise BringupError("the server cannot read this reply") from None
    fleet.bridge.submit(fleet.bridge.channel(host).answer(rpc_id, reply))


@router.get("/jobs/{placement}")
def get_job_payload(placed: ThePlacement, job: TheJobInputs, host: TheHost, fleet: TheFleet) -> Response:
    """Give an agent what it needs to run a job."""
    placed.await_log()
    if placed.events or placed.outputs:  # it would run anew, and its events be taken for repeats
        fleet.lose(placed, "the server was restored from a backup that was made while it ran")
        raise Gone("this job has begun before")
    services = job.services
    payload = JobPayload(
        spec=job.spec.encode(),
        labels=list(job.labels),
        first_step=job.first_step,
        repository=services.sources.repository._asdict(),
        substitutions=dict(services.substitutions),
        secrets=dict(services.secrets),
        environment_secrets=dict(services.environment_secrets),
        shown_token=services.api.shown_token,
        has_app_token=services.api.has_app_token,
        resumes=bool(placed.entry.pinned),
        enterprise_owners=list(services.enterprise_owners),
    )
    if not host.is_outdated:
        return raw_json_response(asdict(payload))
    if feature := missing_feature(job.spec, services, fleet.server.stop):
        fleet.requeue_for_newer_agent(placed, feature)
        raise Gone(f"this job needs {feature}", "upgrade bringup here")
    return raw_json_response(downgraded_payload(asdict(payload)))


@router.post("/jobs/{placement}/events", status_code=204, dependencies=[body_limit(MAX_BATCH_BYTES)])
async def receive_events(
    placed: ThePlacement,
    fleet: TheFleet,
    now: Annotated[float, Query(allow_inf_nan=False)],
    request: Request,
) -> None:
    """Store a batch of a job's events."""
    clock_offset, batch = time.time() - now, await request.body()
    await run_in_threadpool(lambda: fleet.record(placed, read_batch(batch, memory_of(request).reserve), clock_offset))
