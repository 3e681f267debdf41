"""Read the ref update out of a delivery, and validate it."""

from bringup.errors import well_formed
from bringup.expressions.values import text_at
from bringup.git.origin import is_object_id, is_ref_name
from bringup.store.deliveries import InboxDelivery
from bringup.store.refs import RefUpdate

CLOSED = "closed"  # in place of the head of a pull request


def ref_update_in(delivery: InboxDelivery) -> RefUpdate | None:
    """Return the ref update that a push or a pull request's event reports, if any."""
    payload = delivery.payload
    before = text_at(payload, "before") or None
    if delivery.event == "push":
        after = _unless_zeros(text_at(payload, "after"))
        commit = after and (text_at(payload, "head_commit", "id") or after)  # `after` may be an annotated tag
        return RefUpdate(text_at(payload, "ref"), before and _unless_zeros(before), commit)
    if delivery.event != "pull_request":
        return None
    ref, head = pull_ref(text_at(payload, "pull_request", "number")), text_at(payload, "pull_request", "head", "sha")
    action = text_at(payload, "action")
    if action == "closed":
        return RefUpdate(ref, None, CLOSED)
    previous = {"opened": "", "reopened": CLOSED, "synchronize": before}
    return RefUpdate(ref, previous[action], head) if action in previous else None


def trigger_key(delivery: InboxDelivery, update: RefUpdate | None) -> str:
    """Return the key by which a delivery triggers only once. Further triggers append to it, after a space."""
    return f"{update or delivery.event} {delivery.key}"


def _unless_zeros(sha: str) -> str:
    return sha if sha.strip("0") else ""


def pull_ref(number: int | str) -> str:
    """Return the ref of a pull request's head."""
    return f"refs/pull/{number}/head"


def is_valid_ref(ref: str) -> bool:
    """Tell whether a ref can be given to git and stored."""
    return is_ref_name(ref) and well_formed(ref) == ref


def is_well_formed(update: RefUpdate) -> bool:
    """Tell whether an update has a valid ref and valid commit ids."""
    commits = [sha for sha in (update.before, update.after) if sha and sha != CLOSED]
    return is_valid_ref(update.ref) and all(map(is_object_id, commits))
