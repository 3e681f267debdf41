"""tt-metal's repository, the machines that build and profile it, its chat hook, and the two actions that it uses."""

import random
import struct
from pathlib import Path

HERE = Path(__file__).parent
WORKFLOW = "t3000-profiler-tests.yaml"
HOOK = "https://chat.example/services/T000/not-for-the-log"
BOARDS = "tt0", "tt1", "tt2", "tt3"
ACTIONS = {"tenstorrent-metal/metal-workflows": "v2.0.0", "slackapi/slack-github-action": "v1.26.0"}
SETTINGS = f"""
    [projects."tenstorrent/tt-metal"]
    secrets.SLACK_WEBHOOK_URL = "{HOOK}"
    environments.dev.vars.TT_METAL_ENV = "dev"
"""


def make_repository(bed):
    """With a file in LFS, and a submodule that has another."""
    _commit_tile(bed.repository("tenstorrent/tt-umd", HERE / "umd"), "pattern.bin")
    repository = bed.repository("tenstorrent/tt-metal", HERE / "repository", workflow=WORKFLOW)
    _commit_tile(repository, "models/weights.bin")
    repository.add_submodule("tenstorrent/tt-umd", "tt_metal/third_party/umd")
    return repository


def _commit_tile(repository, name):
    repository.git("lfs", "install", "--local")
    repository.git("lfs", "track", "*.bin")
    repository.write({name: struct.pack("1024i", *random.Random(name).choices(range(100), k=1024))})
    repository.commit(f"Add {name}")


def make_actions(bed):
    """In place of mirrors of the real ones."""
    for name, tag in ACTIONS.items():
        bed.repository(name, HERE / "actions" / name.partition("/")[2]).git("tag", tag)


def make_t3000(bed):
    bed.configure("[labels.pipeline-perf]\nwhole_machine = true")
    for number, board in enumerate(BOARDS):
        node = f"/dev/tenstorrent/{number}"
        bed.add_node(node)
        bed.configure(f"""
            [[devices]]
            id = "{board}"
            kind = "stand-in"
            labels = ["arch-wormhole_b0", "config-t3000"]
            nodes = ["{node}"]
            health = "test -c {node}"
        """)


def make_hook(bed):
    """The list into which the bodies of its posts come."""
    posts = []

    def take(request):
        posts.append(request.body)
        return b"ok"

    bed.web.serve(HOOK, take)
    return posts
