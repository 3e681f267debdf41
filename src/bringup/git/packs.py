"""Cache packs of exactly the objects that one fetch would bring, so that the next checkout only copies a file."""

from __future__ import annotations

import json
import os
from collections.abc import Collection

from bringup.git.command import lines
from bringup.git.objects import list_packs, walk_history, write_text
from bringup.git.origin import Origin, digest
from bringup.git.source_cache import PACKS, SourceCache
from bringup.system.stop_token import StopToken
from bringup.tuples import NamedTuple

KEPT_PER_REPOSITORY = 8
_PACK_OBJECTS = "pack-objects --quiet --revs --delta-base-offset --window=0"  # reuse deltas, but seek no new ones
_SETTINGS = "core.fsync=none", "pack.packSizeLimit=0", "pack.useBitmaps=false", "pack.writeReverseIndex=false"


class Pack(NamedTuple):
    """A pack with its index, and the commits at which its history ends."""

    files: list[str]
    shallow: list[str]
    is_cut_short: bool  # whether the origin had less history than was asked for
    is_partial: bool


def cached_pack(
    source_cache: SourceCache, origin: Origin, tips: Collection[str], depth: int, tags: Collection[str], stop: StopToken
) -> Pack:
    """Return a pack with the history of `tips` to `depth`, and the annotated `tags`, which point into it."""
    prefix = f"{origin.key}@"
    name = prefix + digest(repr((sorted(tips), depth, sorted(tags), origin.extent)))

    def build(folder: str) -> None:
        if tags:
            origin.objects(tags, 1)
        objects = origin.objects(tips, depth)
        earlier = [other for other in source_cache.newest(PACKS, prefix) if other != name]
        # The last pack has most of the objects, compressed and in one file, where a clone may have them loose.
        reusable = [path for other in earlier[:1] if _read(path := source_cache.use(PACKS, other, stop))]
        git = objects._replace(folders=(*reusable, *objects.folders)).make_repository(source_cache.scratch(stop), stop)
        history = walk_history(git, objects, tips, depth)

        os.mkdir(packs := os.path.join(folder, "pack"))
        # Packed objects are copied as they are. A store that git has never packed is small, and not worth compressing.
        options = [f"--compression={1 if list_packs(objects.folders[0]) else 0}"]
        options += ["--missing=allow-any"] if objects.partial else []
        wanted = lines([*(f"--shallow {commit}" for commit in history.shallow), *tips, *tags])
        git.using(*_SETTINGS)(*_PACK_OBJECTS.split(), *options, os.path.join(packs, "pack"), stdin=wanted)
        sizes = {file: os.path.getsize(os.path.join(packs, file)) for file in os.listdir(packs)}
        facts = [sizes, sorted(history.shallow), history.is_cut_short, objects.partial]
        write_text(os.path.join(folder, "pack.json"), json.dumps(facts))
        for other in earlier[KEPT_PER_REPOSITORY - 1 :]:
            source_cache.discard(PACKS, other)

    path = source_cache.use(PACKS, name, stop)
    source_cache.fill(path, stop, build, is_whole=lambda path: _read(path) is not None)
    pack = _read(path)
    assert pack
    return pack


def _read(folder: str) -> Pack | None:
    """Return a cached pack if it is whole. Packs are not synced to disk, so a power cut may have left them short."""
    try:
        with open(os.path.join(folder, "pack.json"), encoding="ascii") as file:
            sizes, *facts = json.load(file)
        paths = {os.path.join(folder, "pack", name): size for name, size in sizes.items()}
        is_whole = all(os.path.getsize(path) == size for path, size in paths.items())
    except (FileNotFoundError, ValueError):
        return None
    return Pack(sorted(paths, reverse=True), *facts) if is_whole else None  # the index comes last
