"""Get the refs and objects that the original's `git fetch` would bring."""

from __future__ import annotations

from collections.abc import Mapping

from bringup.actions.builtin.checkout.settings import CheckoutInputs
from bringup.actions.builtin.checkout.target import CheckoutTarget
from bringup.actions.invocation import ActionContext
from bringup.git.objects import walk_history
from bringup.git.origin import HEADS, TAGS, TRACKING, Ref, RefListing
from bringup.git.packs import Pack, cached_pack
from bringup.tuples import NamedTuple


class FetchedRefs(NamedTuple):
    """The objects and refs that a checkout puts into its repository."""

    pack: Pack | None = None  # None before the first commit
    refs: Mapping[str, str] = {}  # ids, by their names in the checkout
    complete: tuple[str, ...] = ()  # the prefixes under which there are no other refs


def download(step: ActionContext, settings: CheckoutInputs, target: CheckoutTarget) -> FetchedRefs:
    """Return the pack and the refs for a checkout, fetching what is not cached."""
    commit, origin, source_cache = target.snapshot.head, target.origin, step.services.sources.source_cache
    if not commit:
        return FetchedRefs()
    complete: tuple[str, ...] = ()
    refs, followed = dict(target.refs), dict[str, Ref]()
    if not settings.depth or settings.fetch_tags:
        listing = origin.listing()
        if listing.note and not target.note:
            step.log.info(listing.note)
        others = {name: ref for name, ref in listing.refs.items() if name not in refs}
        if not settings.depth or settings.fetches_tags_by_name:
            complete = (TAGS,) if settings.depth else (HEADS, TAGS)
            refs |= {name: ref for name, ref in others.items() if name.startswith(complete)}
        else:  # before v6.0.2, only the tags that point into the fetched history come
            objects = origin.objects([commit], settings.depth)
            git = objects.make_repository(source_cache.scratch(step.stop), step.stop)
            commits = walk_history(git, objects, [commit], settings.depth).commits
            followed = {name: ref for name, ref in others.items() if name.startswith(TAGS) and ref.commit in commits}

    heads = {commit, *(ref.id for ref in refs.values())}
    annotations = {ref.id for ref in followed.values() if ref.id != ref.commit}
    pack = cached_pack(source_cache, origin, heads, settings.depth, annotations, step.stop)
    origin.remember(RefListing(refs | followed, target.ref if target.is_default else ""))
    ids = {local_name(name): ref.id for name, ref in (followed | refs).items()}
    return FetchedRefs(pack, _without_clashes(ids, local_name(target.ref)), tuple(map(local_name, complete)))


def local_name(ref: str) -> str:
    """Return the name that a server's ref has in the checkout."""
    for remote, local in (HEADS, TRACKING), ("refs/pull/", "refs/remotes/pull/"):
        if ref.startswith(remote):
            return local + ref.removeprefix(remote)
    return ref


def folders_of(ref: str) -> list[str]:
    """Return the prefixes of a ref's name, such as `refs` and `refs/heads`."""
    return [ref[:end] for end, character in enumerate(ref) if character == "/"]


def _without_clashes(refs: dict[str, str], favoured: str) -> dict[str, str]:
    """Drop the refs whose names conflict with others.

    Git cannot hold both `a` and `a/b`, but a local branch and one of origin's may be so named.
    """
    refs = {name: id for name, id in refs.items() if name not in folders_of(favoured)}
    return {name: id for name, id in refs.items() if refs.keys().isdisjoint(folders_of(name))}
