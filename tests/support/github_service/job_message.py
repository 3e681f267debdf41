"""Turn a workflow's job into the runner's `AgentJobRequestMessage`."""

import json
import re
import uuid

import jwt

from bringup.workflow.rendering import render
from bringup.workflow.source import SourceFile
from bringup.workflow.yaml_reader import read_yaml

# The numbers of the runner's TokenType and PipelineContextDataType.
_SEQUENCE, _MAPPING, _EXPRESSION = 1, 2, 3
_ARRAY, _DICTIONARY = 1, 2
_EMBEDDED = re.compile(r"\$\{\{\s*((?:[^']|'[^']*')*?)\s*\}\}")
_STEP_TOKENS = {
    "name": "displayNameToken",
    "env": "environment",
    "continue-on-error": "continueOnError",
    "timeout-minutes": "timeoutInMinutes",
}
_JOB_TOKENS = {"container": "jobContainer", "services": "jobServiceContainers", "outputs": "jobOutputs"}


def load_yaml(text):
    return render(read_yaml(SourceFile("workflow.yml", text)))


def build_message(url, job, workflow, job_id, contexts, secrets):
    definition = workflow["jobs"][job_id]
    claims = {"scp": f"Actions.Results:{job.plan_id}:{job.uuid}"}
    endpoint = {
        "name": "SystemVssConnection",
        "url": f"{url}/run-service/",
        "authorization": {"scheme": "OAuth", "parameters": {"AccessToken": jwt.encode(claims, job.github_token)}},
        "data": {},
    }
    public = {
        "system.github.job": job_id,
        "system.github.launch_endpoint": url,
        "system.github.results_endpoint": f"{url}/",
        "system.runnerEnvironment": "self-hosted",
        "system.workflowFileFullPath": f"{job.run.repository}/{job.run.path}",
        "DistributedTask.NewActionMetadata": "true",
    }
    secret = {**secrets, "github_token": job.github_token, "system.github.token": job.github_token}
    variables = {name: {"value": value} for name, value in public.items()}
    variables |= {name: {"value": value, "isSecret": True} for name, value in secret.items()}
    message = {
        "messageType": "RunnerJobRequest",
        "jobId": job.uuid,
        "jobName": "__default",
        "jobDisplayName": job.name,
        "requestId": 0,
        "plan": {"planId": job.plan_id, "planType": "actions", "version": 0},
        "timeline": {"id": job.plan_id},
        "resources": {"endpoints": [endpoint]},
        "variables": variables,
        "mask": [{"type": "regex", "value": re.escape(value)} for value in secret.values() if value],
        "fileTable": [job.run.path],
        "contextData": {name: _context_data(value) for name, value in contexts.items()},
        "steps": [_step(step, number) for number, step in enumerate(definition["steps"], 1)],
    }
    for key, field in ("env", "environmentVariables"), ("defaults", "defaults"):
        message[field] = [_token(owner[key]) for owner in (workflow, definition) if key in owner]
    return message | {field: _token(definition[key]) for key, field in _JOB_TOKENS.items() if key in definition}


def github_context(url, run, has_secrets):
    pull_request = run.pull_request if run.event in ("pull_request", "pull_request_target") else None
    return {
        "server_url": url,
        "api_url": f"{url}/api/v3",
        "graphql_url": f"{url}/api/graphql",
        "repository": run.repository,
        "repository_owner": run.repository.partition("/")[0],
        "repository_id": str(run.payload["repository"]["id"]),
        "workflow": run.name,
        "workflow_ref": f"{run.repository}/{run.path}@{run.ref}",
        "workflow_sha": run.sha,
        "run_id": str(run.id),
        "run_number": str(run.id - 1000),
        "run_attempt": str(run.attempt),
        "actor": run.payload["sender"]["login"],
        "triggering_actor": run.payload["sender"]["login"],
        "event_name": run.event,
        "event": run.payload,
        "sha": run.sha,
        "ref": run.ref,
        "ref_name": run.ref.split("/", 2)[2],
        "ref_type": "tag" if run.ref.startswith("refs/tags/") else "branch",
        "ref_protected": False,
        "head_ref": pull_request["head"]["ref"] if pull_request else "",
        "base_ref": pull_request["base"]["ref"] if pull_request else "",
        "retention_days": "90",
        "secret_source": "Actions" if has_secrets else "None",
    }


def _step(step, number):
    name = step.get("id", f"__step{number}")
    message = {"type": "action", "id": str(uuid.uuid4()), "name": name, "contextName": name}
    message["condition"] = _condition(step.get("if"))
    if "run" in step:
        inputs = {"script": step["run"], "shell": step.get("shell"), "workingDirectory": step.get("working-directory")}
        message["reference"] = {"type": "script"}
        message["inputs"] = _token({key: value for key, value in inputs.items() if value is not None})
    else:
        message["reference"] = _action_reference(step["uses"])
        message["inputs"] = _token(step.get("with", {}))
    return message | {field: _token(step[key]) for key, field in _STEP_TOKENS.items() if key in step}


def _action_reference(uses):
    if uses.startswith("docker://"):
        return {"type": "containerRegistry", "image": uses.removeprefix("docker://")}
    if uses.startswith("./"):
        return {"type": "repository", "repositoryType": "self", "path": uses}
    name, path, ref = re.fullmatch("([^/]+/[^/@]+)/?([^@]*)@(.+)", uses).groups()
    return {"type": "repository", "repositoryType": "GitHub", "name": name, "path": path, "ref": ref}


def _condition(written):
    if written is None:
        return "success()"
    text = written.strip() if isinstance(written, str) else json.dumps(written)
    expression = _as_expression(text) or text
    tests_status = re.search(r"(?i)\b(always|cancelled|failure|success)\(", expression)
    return expression if tests_status else f"success() && ({expression})"


def _as_expression(text):
    """Return the one expression that stands for a text with `${{ }}` in it, or None if it has none."""
    embedded = list(_EMBEDDED.finditer(text))
    if not embedded:
        return None
    if embedded[0][0] == text:
        return embedded[0][1]
    pattern, position = "", 0
    for index, found in enumerate(embedded):
        pattern += _escaped(text[position : found.start()]) + f"{{{index}}}"
        position = found.end()
    arguments = ", ".join(found[1] for found in embedded)
    return f"format('{pattern}{_escaped(text[position:])}', {arguments})"


def _escaped(text):
    return re.sub("['{}]", r"\g<0>\g<0>", text)


def _token(value):
    match value:
        case dict():
            return {"type": _MAPPING, "map": [{"key": key, "value": _token(value[key])} for key in value]}
        case list():
            return {"type": _SEQUENCE, "seq": list(map(_token, value))}
        case str() if expression := _as_expression(value):
            return {"type": _EXPRESSION, "expr": expression}
    return value


def _context_data(value):
    match value:
        case dict():
            return {"t": _DICTIONARY, "d": [{"k": key, "v": _context_data(value[key])} for key in value]}
        case list():
            return {"t": _ARRAY, "a": list(map(_context_data, value))}
    return value
