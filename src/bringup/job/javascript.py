"""Run one of a JavaScript action's scripts."""

from __future__ import annotations

import os
from collections.abc import Mapping

from bringup.actions.api import for_forge, is_minted
from bringup.errors import BringupError
from bringup.job.action_files import Loaded
from bringup.job.command_files import command_files
from bringup.job.process import run_process
from bringup.job.scripts import which
from bringup.job.state import Execution, JobState
from bringup.workflow.nodes import templates


def run_javascript(execution: Execution, loaded: Loaded, script: str, inputs: Mapping[str, str]) -> None:
    job, reference = execution.job, loaded.reference
    try:
        node = _node(execution)
    except BringupError as error:
        cause = f"{reference.at}: {reference.text} is a JavaScript action, and {error.cause}"
        raise BringupError(cause, f"{error.remedy}, or skip the action under [actions] in config.toml") from None
    path = os.path.join(loaded.folder, script)
    if not os.path.isfile(job.machine.reach(path)):
        remedy = "an action's built files must be committed; use one of its release tags"
        raise BringupError(f"{reference.at}: {reference.text} has no file '{script}'", remedy)
    if any(map(is_minted, inputs.values())):
        inputs = _without_misdirected_token(inputs, loaded, job.machine.reach(path))
    with command_files(execution):
        env = execution.process_env()
        env |= action_variables(execution, inputs, env)
        env |= execution.open_api(env)
        try:
            run_process(execution, [*node, path], env, job.machine.folders.workspace)
        except BringupError:
            _point_out_missing_token(execution, inputs)
            raise


def action_variables(execution: Execution, inputs: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """What a JavaScript or a Docker action gets beside its step's `env`."""
    return {
        **_toolkit_env(execution.job, env),
        **{f"STATE_{name}": value for name, value in execution.state.items()},
        **{f"INPUT_{name.replace(' ', '_').upper()}": value for name, value in inputs.items()},
    }


def _node(execution: Execution) -> list[str]:
    """The machine's own Node, and not one that an earlier step put on the PATH for the project."""
    job = execution.job
    if job.container_group and (container := job.containers.get("container", {}).get("id")):
        return job.container_group.node.command_in(container)
    if node := which(job.machine, "node", job.machine.environment) or which(
        job.machine, "node", execution.process_env()
    ):
        return [node]
    raise BringupError("there is no 'node' on the PATH", "install Node.js 20 or newer")


def _without_misdirected_token(inputs: Mapping[str, str], loaded: Loaded, script: str) -> dict[str, str]:
    """An action that would send bringup's token to GitHub does better with none: GitHub serves it as a guest."""
    with open(script, "rb") as file:
        code = file.read()
    knows_only_github = b"api.github.com" in code and b"GITHUB_API_URL" not in code
    only_for_github = {  # by the idiom `github.server_url == 'https://github.com' && github.token || ''`
        name.lower()
        for name, declared in loaded.action.inputs.items()
        if any("github.server_url" in template.text for template in templates(declared.default))
    }
    return {
        name: for_forge(value) if knows_only_github or name.lower() in only_for_github else value
        for name, value in inputs.items()
    }


def _point_out_missing_token(execution: Execution, inputs: Mapping[str, str]) -> None:
    """A job on GitHub always has a token that GitHub knows, so no action says how to give one here."""
    lacking = [name for name, value in inputs.items() if "token" in name.lower() and not for_forge(value)]
    if lacking and not for_forge(execution.github["token"]):
        execution.log.warning(
            f"the input '{lacking[0]}' holds no token for the forge, since this run has none; "
            "if the action needs one, pass --secret GITHUB_TOKEN, or skip it under [actions] in config.toml"
        )


def _toolkit_env(job: JobState, env: Mapping[str, str]) -> Mapping[str, str]:
    """The services that @actions/cache and @actions/artifact call start with the first action that may call them."""
    with job.fetching:
        if job.toolkit is None:
            from bringup.actions.toolkit.server import ToolkitServer

            spool = os.path.dirname(job.machine.reach(job.machine.folders.temp))
            run_id = job.contexts["github"]["run_id"]
            job.toolkit = ToolkitServer(job.services.cache, job.services.artifacts, run_id=run_id, spool=spool)
            job.cleanup.callback(job.toolkit.close)
            job.masker.add(job.toolkit.token, ends_with_job=True)
    if job.container_group:
        job.container_group.forward(job.toolkit.port)
    return job.toolkit.env_for(env)
