"""Run a job's `container` in the sandbox, on its unpacked image, where no container engine answers."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing

from bringup.errors import BringupError
from bringup.isolation.container.device_requests import GPU_OPTION
from bringup.isolation.container.options import binds, is_read_only, name_of, option_values
from bringup.isolation.container.request import (
    ContainerRequest,
    create_volume_source,
    home_mount_points,
    is_named_volume,
)
from bringup.isolation.container.settings import ContainerSettings
from bringup.isolation.images.add import add_for_container, check_support
from bringup.isolation.images.image import CONTAINER_PREFIX, Image
from bringup.isolation.images.references import full_name
from bringup.isolation.images.sources import open_source
from bringup.isolation.images.store import ImageStore
from bringup.isolation.protocol import MachineSpec, Volume
from bringup.isolation.sandbox.layers import FOLDER, folder_name
from bringup.job.logs.step_log import StepLog
from bringup.job.state import JobContainers
from bringup.system import this_machine
from bringup.system.locks import locked
from bringup.system.stop_token import StopToken

_APPLIED = "--user", "--env", "--env-file", "--volume", "--mount", "--platform"
# A sandbox has its user's groups and a /dev/shm of half the memory.
_IRRELEVANT = "--rm", "--init", "--name", "--workdir", "--shm-size", "--entrypoint", "--group-add", "--ipc"
_PLATFORMS = {"X64": ("amd64", "x86_64"), "ARM64": ("arm64", "aarch64")}


def use_container_image(
    machine_spec: MachineSpec,
    containers: JobContainers,
    request: ContainerRequest,
    settings: ContainerSettings,
    stop: StopToken,
) -> MachineSpec:
    """Return `machine_spec` with the container's image, variables and volumes."""
    if unmanaged := next(filter(GPU_OPTION.fullmatch, request.options), None):
        cause = f"the container asks for {unmanaged}, and with no container engine it can have only a leased GPU"
        raise BringupError(cause, "let the job lease one of those that 'bringup devices' lists, or install podman")
    options = [*settings.options, *request.options]
    _check_options(options, containers.log)
    image = machine_spec.image
    if not (image and image.is_container):  # a kept job has the one that it ran on
        image = _find_or_pull(machine_spec, request, settings, containers.log, stop)
        containers.cleanup.enter_context(ImageStore(machine_spec.home).using(image))
    image = image._replace(env={**image.env, **_variables(options), **request.env})
    containers.context["container"] = {"id": image.id, "network": "host"}
    volumes = list(_volumes(machine_spec, options, containers.log))
    return machine_spec._replace(kind="sandbox", image=image, volumes=volumes)


def _check_options(options: Sequence[str], log: StepLog) -> None:
    for platform in option_values(options, "--platform"):
        if not set(platform.split("/")) & set(_PLATFORMS.get(this_machine.architecture(), ())):
            raise BringupError(f"the container asks for {platform}, which needs a container engine", "install podman")
    names = dict.fromkeys(name_of(option) for option in options if not _is_visible_device(option))
    if ignored := [name for name in names if name not in (*_APPLIED, *_IRRELEVANT)]:
        log.warning(f"with no container engine, these options of the container have no effect: {' '.join(ignored)}")


def _is_visible_device(option: str) -> bool:
    """Return whether an option asks for a node that a sandbox has anyway: an unmanaged one, by its own name."""
    found = re.fullmatch(r"--device=(/dev/[^:]+)(:\1)?(:[rwm]+)?", option)
    return bool(found and os.path.exists(found[1]))


def _find_or_pull(
    machine_spec: MachineSpec, request: ContainerRequest, settings: ContainerSettings, log: StepLog, stop: StopToken
) -> Image:
    user = ["", *option_values([*settings.options, *request.options], "--user")][-1]
    home, name, credentials = machine_spec.home, request.image, request.credentials
    if not re.fullmatch(r"\w[\w.:/@+-]*", name):
        raise BringupError(f"'{name}' is not the name of an image")
    source = name = full_name(name)
    for written, replacement in settings.images.items():
        if full_name(written) == name:
            log.notice(f"the image {request.image} is replaced by {replacement}, as config.toml says")
            source, credentials = os.path.expanduser(replacement), None
    is_file = source != name and os.path.exists(source)
    source = os.path.abspath(source) if is_file else full_name(source)
    label = f"{CONTAINER_PREFIX}{name[-150:]}" + (f" as {user[:30]}" if user else "")
    lock = os.path.join(home.folder("containers"), f"pull-{zlib.crc32(label.encode()):08x}.lock")
    with locked(lock, stop=stop):  # the legs of a matrix start together
        image = ImageStore(home).find([label])
        if image and image.source != source:
            image = None
        if image and is_file and os.stat(source).st_ctime < os.stat(image.root).st_ctime:
            return image
        if image and not is_file and settings.pull != "always":
            return image
        if settings.pull == "never" and not is_file:
            remedy = "name an archive of it under [containers.images] in config.toml"
            raise BringupError(f"the image {request.image} is not on this machine", remedy)
        location = source if is_file else f"docker://{source}"
        try:
            check_support(home)
            with closing(open_source(location, credentials, stop)) as opened:
                if image and opened.digest and opened.digest == image.digest:
                    return image
                return add_for_container(home, label, opened, user, machine_spec.environment, _LogProgress(log), stop)
        except BringupError as error:
            raise _pull_error(error) from None


def _pull_error(error: BringupError) -> BringupError:
    remedy = error.remedy
    if "--from" in remedy or not remedy:
        remedy = "name another image, or an archive of this one, under [containers.images] in config.toml"
    return BringupError(f"no container engine answers, and bringup cannot get the image: {error.cause}", remedy)


def _volumes(machine_spec: MachineSpec, options: Sequence[str], log: StepLog) -> Iterator[Volume]:
    list(home_mount_points(options, machine_spec))  # which refuses one in bringup's home
    for option in options:
        # An anonymous volume, and an untrusted job's named one, is a folder in the job's own layer.
        if is_named_volume(option) and machine_spec.trust.is_full:
            name, target, *_ = option.partition("=")[2].split(":")
            folder = machine_spec.home.folder("containers", "volumes", folder_name(name))
            yield Volume(os.path.realpath(folder), target, not is_read_only(option))
        for source, target in binds([option]):
            if source.endswith(".sock") and not os.path.exists(source):  # the engine's, most often
                continue
            try:
                create_volume_source(option)
            except OSError:  # Docker would make the folder as root
                log.notice(f"the volume {target} is an empty folder, since {source} does not exist and cannot be made")
                source = machine_spec.home.folder(machine_spec.work, FOLDER, "volumes", folder_name(source))
            yield Volume(os.path.realpath(source), target, not is_read_only(option))


def _variables(options: Sequence[str]) -> dict[str, str]:
    """Return the variables that --env-file and --env assign."""
    lines = []
    for path in option_values(options, "--env-file"):
        try:
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                lines += [line.lstrip() for line in file.read().splitlines() if not line.lstrip().startswith("#")]
        except OSError as error:
            raise BringupError(f"cannot read the container's --env-file {path}: {error.strerror}") from None
    return dict(text.split("=", 1) for text in (*lines, *option_values(options, "--env")) if "=" in text)


class _LogProgress:
    """This writes the stages of a pull into the job's log."""

    def __init__(self, log: StepLog) -> None:
        self._log = log

    def say(self, text: str) -> None:
        self._log.note(text)

    def say_sizes(self, what: str, download_bytes: int, disk_bytes: int) -> None:
        self._log.note(f"{what}: {download_bytes / 2**20:,.0f} MiB")

    def start(self, stage: str, total: float | None) -> None:
        pass

    def update(self, done: float) -> None:
        pass
