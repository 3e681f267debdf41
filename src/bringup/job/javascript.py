"""Run one of a JavaScript action's scripts."""

import os
from collections.abc import Mapping

from bringup.errors import BringupError
from bringup.job.action_files import Loaded
from bringup.job.command_files import command_files
from bringup.job.process import run_process
from bringup.job.scripts import which
from bringup.job.state import Execution, JobState


def run_javascript(execution: Execution, loaded: Loaded, script: str, inputs: Mapping[str, str]) -> None:
    job, reference = execution.job, loaded.reference
    # The machine's own Node, and not one that an earlier step put on the PATH for the project.
    node = which(job.machine, "node", job.machine.environment) or which(job.machine, "node", execution.process_env())
    if not node:
        remedy = "install Node.js 20 or newer, or skip the action under [actions] in config.toml"
        raise BringupError(
            f"{reference.at}: {reference.text} is a JavaScript action, and there is no 'node' on the PATH", remedy
        )
    path = os.path.join(loaded.folder, script)
    if not os.path.isfile(job.machine.reach(path)):
        remedy = "an action's built files must be committed; use one of its release tags"
        raise BringupError(f"{reference.at}: {reference.text} has no file '{script}'", remedy)
    with command_files(execution):
        env = execution.process_env()
        env |= _toolkit_env(job, env)
        env |= {f"STATE_{name}": value for name, value in execution.state.items()}
        env |= {f"INPUT_{name.replace(' ', '_').upper()}": value for name, value in inputs.items()}
        try:
            run_process(execution, [node, path], env, job.machine.folders.workspace)
        except BringupError:
            _point_out_missing_token(execution, inputs)
            raise


def _point_out_missing_token(execution: Execution, inputs: Mapping[str, str]) -> None:
    """A job on GitHub always has a token, so many actions insist on one and none says how to give it here."""
    empty = [name for name, value in inputs.items() if "token" in name.lower() and not value]
    if empty and not execution.github["token"]:
        execution.log.warning(
            f"the input '{empty[0]}' is empty, and this run has no github.token; "
            "if the action needs one, pass --secret GITHUB_TOKEN, or skip it under [actions] in config.toml"
        )


def _toolkit_env(job: JobState, env: Mapping[str, str]) -> Mapping[str, str]:
    """The services that @actions/cache and @actions/artifact call start with the job's first JavaScript action."""
    with job.fetching:
        if job.toolkit is None:
            from bringup.actions.toolkit.server import ToolkitServer

            spool = os.path.dirname(job.machine.reach(job.machine.folders.temp))
            run_id = job.contexts["github"]["run_id"]
            job.toolkit = ToolkitServer(job.services.cache, job.services.artifacts, run_id=run_id, spool=spool)
            job.cleanup.callback(job.toolkit.close)
            job.masker.add(job.toolkit.token)
    return job.toolkit.env_for(env)
