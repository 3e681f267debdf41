"""Give the token and the SSH key to the job's own git commands, and remove them in the post step."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from bringup.actions.api import for_forge
from bringup.actions.builtin.checkout.settings import CheckoutInputs, host_of, is_true
from bringup.actions.builtin.checkout.workspace import Workspace, config_section
from bringup.actions.invocation import ActionContext
from bringup.errors import BringupError, explained
from bringup.git.command import Git
from bringup.git.remote import GitCredentials

_GITHUB_HOST_KEY = "github.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
FETCH_CONFIG = "git-fetch.config"  # in the job's temporary folder
_TOKEN_FILE = r"git-(credentials-[0-9a-f-]+|fetch)\.config$"
_MAX_CONFIG_BYTES = 16 << 20
_CREDENTIAL_KEYS = r"^(http\..*\.extraheader|core\.sshcommand|includeif\.gitdir:.*\.path)$"


class CheckoutCredentials:
    """This writes the token and the SSH key of one checkout, and keeps the token current."""

    def __init__(self, step: ActionContext, settings: CheckoutInputs) -> None:
        self._step, self._settings = step, settings
        self._files: list[str] = []
        self._repositories: list[str] = []
        self._job_ssh_command = self._token_file = ""
        token = step.inputs["token"] or step.github.get("token") or ""
        self.credentials = GitCredentials(settings.server_url, for_forge(token))
        if self.credentials.token:
            step.log.mask(self.credentials.basic)
        self._headers = [self.credentials.header]
        if self.credentials.token and token == step.github.get("token"):
            step.on_new_token(self._renew)
        if step.inputs["ssh-key"]:
            self._set_up_ssh()

    def persist(self, workspace: Workspace) -> None:
        """Configure a repository so that the job's git commands authenticate."""
        server_url, header = f"{self._settings.server_url}/", self.credentials.header
        if self._job_ssh_command or self.credentials.token:
            self._repositories.append(workspace.git_path)
            self._save_state()
        if self._job_ssh_command:
            workspace.configure("core", sshCommand=self._job_ssh_command)
        elif workspace.path != self._settings.path:
            workspace.configure("url", server_url, insteadOf=f"git@{host_of(server_url)}:")

        if self.credentials.token and not self._settings.has_token_file:
            workspace.configure("http", server_url, extraheader=header)
        elif self.credentials.token:
            text = config_section("http", server_url, extraheader=header)
            self._token_file = self._token_file or self._write("git-credentials-{}.config", text)
            include_config(workspace, self._token_file)

    def _renew(self, token: str) -> None:
        """Put a renewed token in the place of the earlier ones, in the files that still have one."""
        renewed = self.credentials._replace(token=token)
        self._step.log.mask(renewed.basic)
        paths = [self._token_file] if self._token_file else [f"{git_path}/config" for git_path in self._repositories]
        for path in paths:
            try:
                _replace_in_config(self._step.machine.reach(path), self._headers, renewed.header)
            except FileNotFoundError:  # the job has removed it
                pass
            except (BringupError, OSError) as error:
                self._step.log.warning(f"git keeps a token that will expire: {explained(error)}")
        self._headers.append(renewed.header)

    def _set_up_ssh(self) -> None:
        step, user_hosts = self._step, ""
        with suppress(FileNotFoundError), open(os.path.expanduser("~/.ssh/known_hosts"), errors="replace") as file:
            user_hosts = file.read()
        key = self._write("{}", step.inputs["ssh-key"] + "\n")
        hosts = self._write("{}_known_hosts", f"{user_hosts}\n{step.inputs['ssh-known-hosts']}\n{_GITHUB_HOST_KEY}\n")
        strict = ["-o", "StrictHostKeyChecking=yes", "-o", "CheckHostIP=no"]
        options = strict if is_true(step, "ssh-strict", if_empty=True) else []

        def command(key: str, hosts: str) -> str:
            return shlex.join(["ssh", "-i", key, *options, "-o", f'UserKnownHostsFile="{hosts}"'])

        self._job_ssh_command = command(key, hosts)
        self.credentials = self.credentials._replace(ssh_command=command(*map(step.machine.reach, (key, hosts))))

    def _write(self, template: str, text: str) -> str:
        """Put a secret into a new file of the job's temporary folder, and give its path as the job sees it."""
        path = os.path.join(self._step.machine.folders.temp, template.format(os.urandom(16).hex()))
        self._files.append(path)
        self._save_state()
        descriptor = os.open(self._step.machine.reach(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        return path

    def _save_state(self) -> None:
        self._step.state["credentials"] = json.dumps([self._files, self._repositories])


def include_config(workspace: Workspace, path: str) -> None:
    """Have a repository and its worktrees read a configuration file."""
    pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", workspace.git_path)
    for folder in pattern, f"{pattern}/worktrees/*":
        workspace.configure("includeIf", f"gitdir:{folder}", path=path)


def _replace_in_config(path: str, old_values: Sequence[str], new_value: str) -> None:
    """Edit a configuration file under git's lock, with no process and so with no secret in a command line."""
    pattern, lock = "|".join(map(re.escape, old_values)).encode(), f"{path}.lock"
    with open(lock, "xb") as draft:
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                os.fchmod(draft.fileno(), os.fstat(file.fileno()).st_mode & 0o777)
                text, count = re.subn(pattern, new_value.encode(), file.read(_MAX_CONFIG_BYTES) or b"")
            if count and len(text) < _MAX_CONFIG_BYTES:
                draft.write(text)
                draft.flush()
                os.replace(lock, path)
                return
        except OSError:
            os.unlink(lock)
            raise
        os.unlink(lock)


def revoke_credentials(step: ActionContext) -> None:
    """Remove all credentials that this checkout has written."""
    files, repositories = json.loads(step.state.pop("credentials", "[[], []]"))
    for path in files:
        with suppress(FileNotFoundError):
            os.unlink(step.machine.reach(path))
    for git_path in repositories:
        remove_credentials(step, git_path)


def remove_credentials(step: ActionContext, git_path: str) -> None:
    """Remove from a repository's configuration the credentials that any checkout has written."""
    config = step.machine.reach(os.path.join(git_path, "config"))
    git = Git(os.sep, step.stop).using(GIT_DIR=os.devnull)
    keys = git.ask("config", "--file", config, "--name-only", "--get-regexp", _CREDENTIAL_KEYS)
    for key in set(filter(None, keys.split("\n"))):
        only = {"includeif": [_TOKEN_FILE], "http": ["^AUTHORIZATION: basic "]}.get(key.partition(".")[0], [])
        git.ask("config", "--file", config, "--unset-all", key, *only)
