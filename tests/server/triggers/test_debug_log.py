from project import eventually
from serving import serving  # noqa: F401


def test_the_debug_log_says_why_a_push_starts_no_run(serving):  # noqa: F811
    project = serving.project
    project.workflow("on: {push: {paths: [src/**]}}\njobs: {main: {runs-on: any, steps: [run: exit 0]}}")
    serving.start("--debug").add_repo(poll_seconds=0.1)
    project.commit({"README": "other"})
    eventually(lambda: "main.yml does not run" in serving.output)
    project.git("commit", "--allow-empty", "-m", "Tidy [skip ci]")
    eventually(lambda: "asks to skip CI" in serving.output)
    serving.client().post("/hooks/a%0Aforged line")
    eventually(lambda: "a forged line: a webhook is refused: no such repository" in serving.output)
    assert "debug: compiler: push event of refs/heads/main" in serving.output
