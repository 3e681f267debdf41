"""Run one stage of a Docker action."""

from collections.abc import Mapping

from bringup.errors import BringupError
from bringup.job.action_files import Loaded
from bringup.job.state import Execution
from bringup.workflow.action import Docker


def run_docker(execution: Execution, loaded: Loaded, runs: Docker, inputs: Mapping[str, str]) -> None:
    remedy = "this version runs no containers; replace or skip it under [actions] in config.toml"
    raise BringupError(f"{loaded.reference.at}: {loaded.reference.text} is a Docker action", remedy)
