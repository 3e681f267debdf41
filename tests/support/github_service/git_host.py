"""Host git repositories, their pull requests and actions, over git's own HTTP protocol."""

import base64
import os
import shutil
import subprocess
import time
import zlib
from email.parser import BytesHeaderParser
from pathlib import Path

from mock_github import Refusal, require
from repositories import commit, git, init

from github_service.records import REPOSITORY
from github_service.rest_objects import timestamp
from github_service.web import Response, route

_CHECKOUT = """
inputs:
  repository: {default: "${{ github.repository }}"}
  ref: {default: ""}
  path: {default: "."}
  token: {default: "${{ github.token }}"}
  submodules: {default: "false"}
  fetch-depth: {default: "1"}
runs:
  using: composite
  steps:
    - shell: sh
      env:
        REPOSITORY: ${{ inputs.repository }}
        REF: ${{ inputs.ref || (inputs.repository == github.repository && github.sha) || 'HEAD' }}
        FOLDER: ${{ inputs.path }}
        TOKEN: ${{ inputs.token }}
        SUBMODULES: ${{ inputs.submodules }}
        DEPTH: ${{ inputs.fetch-depth != '0' && format('--depth={0}', inputs.fetch-depth) || '' }}
      run: |
        git init --quiet "$FOLDER"
        cd "$FOLDER"
        header="AUTHORIZATION: basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)"
        git config remote.origin.url "$GITHUB_SERVER_URL/$REPOSITORY"
        git config "http.$GITHUB_SERVER_URL/.extraheader" "$header"
        git fetch --quiet $DEPTH origin "$REF"
        git checkout --quiet --force FETCH_HEAD
        if [ "$SUBMODULES" != false ]; then
          git -c "http.$GITHUB_SERVER_URL/.extraheader=$header" submodule update --init --recursive
        fi
"""


class GitHost:
    def __init__(self, service, folder):
        self.actions = set()
        self.pull_requests = []  # as the REST API gives them
        self._service = service
        self._folder = Path(folder)
        self.push({"README.md": "A compiler.\n"})
        self.add_action("actions/checkout", {"action.yml": _CHECKOUT})

    def path(self, repository=REPOSITORY):
        return self._folder / repository

    def head(self, ref="main", repository=REPOSITORY):
        return git(self.path(repository), "rev-parse", f"{ref}^{{commit}}")

    def push(self, files, branch="main", repository=REPOSITORY, message="Change"):
        """Commit files, given as texts by path or as a folder, and return the commit. A new branch starts at main."""
        path = self.path(repository)
        if not path.exists():
            git(init(path), "config", "uploadpack.allowAnySHA1InWant", "true")
        if branch != "main":
            git(path, "switch", *([] if git(path, "branch", "--list", branch) else ["--create"]), branch)
        if not isinstance(files, dict):
            shutil.copytree(files, path, dirs_exist_ok=True, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            files = {}
        sha = commit(path, files, message)
        if branch != "main":
            git(path, "switch", "main")
        return sha

    def add_action(self, name, files):
        """Serve an action, under any version."""
        self.push(files, repository=name)
        self.actions.add(name)

    def open_pull_request(self, files, fork=False):
        """Open a pull request against main, and return it."""
        number, path = len(self.pull_requests) + 1, self.path()
        branch, base = f"change-{number}", self.head()
        head = self.push(files, branch)
        tree = git(path, "merge-tree", "--write-tree", base, head)
        merge = git(path, "commit-tree", "-p", base, "-p", head, "-m", f"Merge {head} into {base}", tree)
        git(path, "update-ref", f"refs/pull/{number}/head", head)
        git(path, "update-ref", f"refs/pull/{number}/merge", merge)
        if fork:
            git(path, "branch", "--delete", "--force", branch)
        source = self.describe("outsider/compiler" if fork else REPOSITORY) | {"fork": fork}
        pull_request = {
            "number": number,
            "state": "open",
            "title": "Change",
            "draft": False,
            "labels": [],
            "user": source["owner"],
            "created_at": timestamp(time.time()),
            "closed_at": None,
            "merge_commit_sha": merge,
            "head": {"ref": branch, "sha": head, "label": f"{source['owner']['login']}:{branch}", "repo": source},
            "base": {"ref": "main", "sha": base, "repo": self.describe(REPOSITORY)},
        }
        self.pull_requests.append(pull_request)
        return pull_request

    def describe(self, repository):
        owner, name = repository.split("/")
        return {
            "id": zlib.crc32(repository.encode()),
            "name": name,
            "full_name": repository,
            "owner": {"login": owner},
            "private": self._service.private,
            "fork": False,
            "default_branch": "main",
            "html_url": f"{self._service.url}/{repository}",
        }

    @route("GET", "/tarballs/([^/]+/[^/]+)")
    def tarball(self, request, name):
        command = ["git", "-C", self.path(name), "archive", "--format=tar.gz", "--prefix=action/", "main"]
        return Response(200, subprocess.check_output(command))

    @route("GET", r"/([^/]+/[^/]+?)(?:\.git)?/info/refs")
    def list_refs(self, request, repository):
        return self._http_backend(request, repository, "info/refs")

    @route("POST", r"/([^/]+/[^/]+?)(?:\.git)?/git-upload-pack")
    def upload_pack(self, request, repository):
        return self._http_backend(request, repository, "git-upload-pack")

    def _http_backend(self, request, repository, path):
        token = base64.b64decode(request.token).decode().partition(":")[2]
        if (token or self._service.private) and not self._service.accepts(token):
            raise Refusal(401, "Bad credentials", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        require(self.path(repository).is_dir(), 404, "Repository not found")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{repository}/.git/{path}",
            "QUERY_STRING": request.query_text,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(BytesHeaderParser().parsebytes(head))
        return Response(int(headers.pop("Status", "200")[:3]), body, headers)
