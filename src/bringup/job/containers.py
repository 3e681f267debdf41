"""Start a job's `container` and `services`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from bringup.actions.api import for_forge
from bringup.errors import BringupError
from bringup.expressions.evaluator import Scope
from bringup.expressions.values import ExactKeys, Value
from bringup.git.urls import GITHUB
from bringup.isolation.container.client import find_client
from bringup.isolation.container.group import ContainerGroup
from bringup.isolation.container.kept_image import commit_container, kept_image
from bringup.isolation.container.machine import ContainerMachine
from bringup.isolation.container.options import normalized
from bringup.isolation.container.permissions import permitted
from bringup.isolation.container.request import ContainerRequest
from bringup.isolation.container.services import ServiceContainer
from bringup.isolation.container.settings import read_settings
from bringup.isolation.host import HostMachine
from bringup.isolation.images.references import registry_of
from bringup.isolation.protocol import MachineSpec
from bringup.job.api_access import ApiAccess
from bringup.job.container_image import use_container_image
from bringup.job.contexts import definition, job_contexts
from bringup.job.logs.step_log import StepLog
from bringup.job.spec import JobSpec
from bringup.job.state import JobContainers, JobStatus
from bringup.job.steps.scripts import split_arguments
from bringup.secrets.file_redaction import holds_secret
from bringup.secrets.masking import Masker
from bringup.system import this_machine
from bringup.system.memory import MemoryWatch
from bringup.system.stop_token import Stopped
from bringup.workflow.model import Job
from bringup.workflow.nodes import Node, Table, Template
from bringup.workflow.rendering import render
from bringup.workflow.shapes import Shape

_TOKEN_REGISTRIES = "ghcr.io", "containers.pkg.github.com"  # which take the job's token, if it gives no credentials


def start_containers(
    spec: JobSpec, machine_spec: MachineSpec, api: ApiAccess, containers: JobContainers, status: JobStatus
) -> tuple[MachineSpec, ContainerMachine | None]:
    """Start the job's container and its services.

    Returns the spec of the machine that the steps run on, and the job's container if an engine runs it.
    """
    job, log, stop = definition(spec.frames[-1])[1], containers.log, status.cancellation
    scope = _scope(spec, machine_spec, api, log.masker)
    own = _request(render(_may_be_empty(job.container), scope), scope, api, log.masker)
    own = own or _by_label(machine_spec, job, log)
    written = render(_may_be_empty(job.services), scope) or {}
    wanted = {name: request for name, value in written.items() if (request := _request(value, scope, api, log.masker))}
    if not own and not wanted:
        return machine_spec, None
    settings = read_settings(machine_spec.settings)
    own = own and permitted(own, machine_spec, settings, log)
    wanted = {name: permitted(request, machine_spec, settings, log) for name, request in wanted.items()}
    if own and not wanted and _runs_without_engine(machine_spec, own, log):
        return use_container_image(machine_spec, containers, own, settings, stop), None
    if own:
        machine_spec = machine_spec._replace(image=None)
    group, machine = containers.ensure_group(machine_spec), None
    group.create_network(list(wanted))
    if own:
        machine = _start_job_container(containers, group, own, status)
        machine_spec = machine_spec._replace(settle_tools=partial(_settle_tools, group))
    services = {name: ServiceContainer(group, name, request, log, stop) for name, request in wanted.items()}
    for service in services.values():
        try:
            service.await_health(stop)
        except BringupError:
            service.show_logs()
            raise
    containers.cleanup.callback(_show_logs_on_failure, status, services)
    network = {"network": group.network}
    containers.context["container"] = {"id": machine.id, **network} if machine else network
    if services:
        listed = {name: {"id": service.id, "ports": service.ports, **network} for name, service in services.items()}
        containers.context["services"] = listed
    return machine_spec, machine


def names_an_image(spec: JobSpec, job: Job) -> bool:
    """Return whether a job has a container, before it starts. `container` may be an expression that gives none."""
    scope = Scope({"github": spec.github, "vars": spec.variables, **spec.frames[-1].contexts})
    node = job.container.get("image") if isinstance(job.container, Table) else job.container
    try:
        value = render(_may_be_empty(node), scope)
    except BringupError:  # which fails the job in a moment
        return True
    return bool(value.get("image") if isinstance(value, Mapping) else value)


def options_before_start(spec: JobSpec, job: Job) -> list[str]:
    """Return the options of a job's container and services. They cannot depend on the contexts that it lacks so far."""
    lacking: dict[str, Value] = {name: {} for name in ("env", "job", "runner", "secrets")}
    scope = Scope({**lacking, "github": spec.github, "vars": spec.variables, **spec.frames[-1].contexts})
    try:
        services = render(_may_be_empty(job.services), scope) or {}
        containers = render(_may_be_empty(job.container), scope), *services.values()
        texts = [one.get("options", "") for one in containers if isinstance(one, Mapping) and one.get("image")]
        return [option for text in texts for option in normalized(split_arguments(text))]
    except BringupError:  # which is reported when the containers start, if it still holds then
        return []


def _runs_without_engine(machine_spec: MachineSpec, request: ContainerRequest, log: StepLog) -> bool:
    """Return whether the sandbox runs the job's container: no engine responds, or the job was kept from there."""
    settings, image = read_settings(machine_spec.settings), machine_spec.image
    if not (image and image.is_container):
        try:
            find_client(settings, machine_spec.environment)
            return False
        except BringupError as error:
            if this_machine.OS != "Linux":
                raise
            log.note(f"The container {request.image} runs in the sandbox, since {error.cause}")
    return True


def _scope(spec: JobSpec, machine_spec: MachineSpec, api: ApiAccess, masker: Masker) -> Scope:
    """Return the contexts with the host's paths, which is what the source of a volume must be."""
    contexts = job_contexts(spec, HostMachine(machine_spec), machine_spec.machine_name, api)
    for secret in contexts["secrets"].values():
        masker.add(secret)
    workflow, job = definition(spec.frames[-1])
    layers = (render(node, Scope(contexts), {}) for node in (workflow.env, job.env))
    env = {name: value for layer in (*layers, spec.env) for name, value in layer.items()}
    return Scope({**contexts, "env": ExactKeys(env), "job": {"status": "success"}})


def _may_be_empty(node: Node | None) -> Node | None:
    """Let a node's expressions give an empty image.

    An image cannot be written as empty, but an expression may give an empty one, to turn its container off.
    """
    if isinstance(node, Template):
        return node._replace(shape=_with_empty_image(node.shape))
    if isinstance(node, Table):
        return node._replace(pairs=tuple((key, _may_be_empty(value) or value) for key, value in node.pairs))
    return node


def _with_empty_image(shape: Shape) -> Shape:
    """Return the shape of a container, of its image or of all services, with the image allowed to be empty."""
    forms = []
    for form in shape.forms:
        if "image" in form.keys:
            forms.append(form._replace(keys={**form.keys, "image": _with_empty_image(form.keys["image"])}))
        else:
            forms.append(form._replace(other_values=form.other_values and _with_empty_image(form.other_values)))
    return shape._replace(scalars=("string",) if "name" in shape.scalars else shape.scalars, forms=tuple(forms))


def _request(value: Value, scope: Scope, api: ApiAccess, masker: Masker) -> ContainerRequest | None:
    fields: Mapping[str, Value] = value if isinstance(value, Mapping) else {"image": value}
    if not (image := (fields.get("image") or "").strip().removeprefix("docker://")):
        return None
    login, github = fields.get("credentials") or {}, scope.contexts["github"]
    if not any(login.values()) and registry_of(image) in _TOKEN_REGISTRIES and github["server_url"] == GITHUB:
        login = {"username": github["actor"], "password": github["token"]}
    if api.services.api.has_app_token and login.get("password") == api.token:
        login = {}  # registries refuse an App's token, and the machine's own login may work
    credentials = login.get("username", ""), for_forge(login.get("password", ""))
    masker.add(credentials[1])
    return ContainerRequest(
        image=image,
        options=normalized(split_arguments(fields.get("options", ""))),
        env=fields.get("env") or {},
        ports=fields.get("ports") or (),
        volumes=fields.get("volumes") or (),
        credentials=credentials if all(credentials) else None,
        entrypoint=fields.get("entrypoint", ""),
        command=split_arguments(fields.get("command", "")),
    )


def _by_label(machine_spec: MachineSpec, job: Job, log: StepLog) -> ContainerRequest | None:
    settings, labels = read_settings(machine_spec.settings), machine_spec.labels
    if (image := machine_spec.image) and not image.is_container:
        return None
    if mapped := settings.image_for(labels):
        log.notice(f"the label {mapped[0]} stands for the image {mapped[1]}, as config.toml says")
        return ContainerRequest(mapped[1])
    if machine_spec.kind != "container":
        return None
    if not settings.default:
        cause = f"{job.at}: --isolation container needs an image for {', '.join(labels)}"
        remedy = 'in config.toml, name one under [containers.labels], or set default = "IMAGE" under [containers]'
        raise BringupError(cause, remedy)
    log.notice(f"the job runs in {settings.default}, the default image of config.toml")
    return ContainerRequest(settings.default)


def _start_job_container(
    containers: JobContainers, group: ContainerGroup, request: ContainerRequest, status: JobStatus
) -> ContainerMachine:
    log, stop = containers.log, status.cancellation
    image = kept_image(group, request.image) or group.images.obtain(request.image, log, stop, request.credentials)
    log.note(f"Starting the job's container from {image.name}")
    machine = ContainerMachine(group, image, request, stop)
    if limit := group.machine_spec.limits.memory_bytes:
        status.memory = MemoryWatch(machine.memory_group, limit)
    containers.cleanup.callback(_keep_changes, status, group, machine, request.image, log)
    return machine


def _settle_tools(group: ContainerGroup, keep: bool) -> None:
    group.reclaim(only_tools=True)
    group.machine_spec.settle_tools(keep)


def _keep_changes(
    status: JobStatus, group: ContainerGroup, machine: ContainerMachine, image: str, log: StepLog
) -> None:
    if not (status.keep_files and group.settings.keep):
        return
    masker = log.masker
    log.note("Keeping the changes to the job's container")
    stop = status.saving_stop()
    search = None if masker.is_empty else partial(holds_secret, masker, stop)
    try:
        dropped = commit_container(group, machine, image, search, stop)
    except Stopped:
        log.note("The changes to the job's container are not kept: the job was cancelled while they were being saved")
        return
    except (BringupError, OSError) as error:
        log.note(f"The changes to the job's container are not kept: {error}")
        return
    if dropped:
        more = ", …" if len(dropped) > 10 else ""
        log.note(f"Files that may hold a secret are not kept: {', '.join(dropped[:10])}{more}")


def _show_logs_on_failure(status: JobStatus, services: Mapping[str, ServiceContainer]) -> None:
    if status.result == "failure":
        for service in services.values():
            service.show_logs()
