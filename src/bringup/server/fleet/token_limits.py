"""Hold an agent to the name, the labels and the group of its token, and keep others out of a reserved group."""

from collections.abc import Collection, Mapping

from bringup.errors import Conflict, Forbidden, quoted
from bringup.server.fleet.host import AgentHost
from bringup.store.agent_limits import AgentLimits
from bringup.worker.capacity import Capacity
from bringup.worker.labels import group_key, processors_named, system_named

_ASK_FOR_TOKEN = "have an admin create a token with 'bringup token create --role agent"


def check_limits(name: str, capacity: Capacity, limits: AgentLimits) -> None:
    """Raise Forbidden if an agent claims a name, a label or a group that its token does not allow."""
    if limits.machine not in (None, name):
        raise Forbidden(f"this token is for the machine '{limits.machine}' alone", f"give --name {limits.machine}")
    if limits.group and capacity.group and group_key(capacity.group) != group_key(limits.group):
        cause = f"this token is for the group '{limits.group}', and not for {quoted(capacity.group)}"
        raise Forbidden(cause, "leave out --group, and 'group' in config.toml")
    allowed = limited_capacity(capacity, limits)
    for label in capacity.labels or ():
        if not allowed.has([label]):
            remedy = f"leave it out, or {_ASK_FOR_TOKEN} --label …'"
            raise Forbidden(f"this token does not allow the label {quoted(label)}", remedy)


def check_name(name: str, token: int, host: AgentHost | None, limits_by_token: Mapping[int, AgentLimits]) -> None:
    """Raise Conflict if a name belongs to another token: one that has used it, or one that is held to it.

    A token that is held to the name takes it over from an older one, so an admin can replace a machine's token.
    """
    held_tokens = [one for one, limits in limits_by_token.items() if limits.machine == name]
    if host:
        is_allowed = token == host.session.token or (token in held_tokens and token > host.session.token)
    else:
        is_allowed = token in held_tokens or not held_tokens
    if not is_allowed:
        remedy = f"choose another --name, use that token, or {_ASK_FOR_TOKEN} --machine {name}'"
        raise Conflict(f"the name '{name}' belongs to another token", remedy)


def check_group_change(host: AgentHost | None, capacity: Capacity, reserved_groups: Collection[str]) -> None:
    """Raise Forbidden if an agent enters or leaves a reserved group by itself. A new one has no `host`."""
    before, after = host.group if host else None, group_key(capacity.group)
    if before == after:
        return
    if before in reserved_groups:
        remedy = f"give --group '{before}', or have an admin remove the machine first"
        raise Forbidden(f"this machine is in the reserved group '{before}', and cannot leave it by itself", remedy)
    if after in reserved_groups:
        cause = f"the group '{after}' is reserved, and this token is not for it"
        raise Forbidden(cause, f"{_ASK_FOR_TOKEN} --group …'")


def limited_capacity(capacity: Capacity, limits: AgentLimits) -> Capacity:
    """Return what an agent reports, with its token's group and without the labels that its token does not allow."""
    capacity = capacity._replace(group=limits.group or capacity.group)
    if limits.labels is None:
        return capacity
    allowed = {label.lower() for label in limits.labels}
    os, architecture = capacity.os, capacity.architecture  # which count as labels too
    return capacity._replace(
        labels=[label for label in limits.labels if capacity.has([label])],
        needs={label: need for label, need in capacity.needs.items() if label in allowed},
        image_labels=[label for label in capacity.image_labels if label in allowed],
        os=os if system_named(os) == os else "unknown",
        architecture=architecture if architecture in processors_named(architecture) else "unknown",
    )
