# ruff: noqa: F811
import socket

from container_images import boxed, image, ledgers  # noqa: F401
from sandboxes import needs_sandbox

WEB = """
      web:
        image: box
        entrypoint: sh
        command: -c "sleep 1; echo $GREETING > /www/index.html; exec httpd -f -p PORT -h /www"
        env: {GREETING: "${{ secrets.KEY }}-served"}
        ports: [PORT]
        options: --health-cmd "wget -q -O /dev/null http://127.0.0.1:PORT" --health-interval 10s
"""


def jobs(port):
    return f"""
on: push
jobs:
  inside:
    runs-on: any
    container: box
    services:{WEB}      unused: {{image: "${{{{ vars.NONE }}}}"}}
    steps:
      - run: say inside $(wget -q -O - http://web:PORT) ${{{{ job.services.web.network == job.container.network }}}}
  outside:
    runs-on: any
    services:{WEB}    steps:
      - run: say outside $(busybox wget -q -O - http://127.0.0.1:${{{{ job.services.web.ports[PORT] }}}})
      - uses: docker://box
        with: {{args: 'sh -c "say action $(wget -q -O - http://web:PORT)"'}}
""".replace("PORT", str(port))


def test_healthy_services_are_reached_by_name_and_by_port(boxed):
    outcome = boxed.workflow(jobs(8080)).run("--secret", "KEY=hunter2", "--isolation", "auto")
    assert sorted(outcome.said) == ["action ***-served", "inside ***-served true", "outside ***-served"], outcome
    assert ledgers(boxed) == []


@needs_sandbox
def test_a_step_that_used_a_service_leaves_no_snapshot(boxed):
    boxed.configure_containers('[warm]\nsnapshot_steps = ["Set up"]')
    boxed.jobs("""
        main:
          runs-on: any
          services: {index: {image: box, command: httpd -f -p 8080, ports: [8080]}}
          steps:
            - {name: Set up, run: 'true > /dev/tcp/127.0.0.1/${{ job.services.index.ports[8080] }} || true'}
        """)
    outcome = boxed.run("--isolation", "sandbox", "--warm")
    assert outcome.json["jobs"][0]["steps"][-1]["why_not_reused"] == "it connected to the service index", outcome


def test_the_hosts_network_stands_in_for_a_bridge(boxed):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    boxed.configure_containers('network = "host"')
    outcome = boxed.workflow(jobs(port).replace("httpd -f -p ", "httpd -f -p 127.0.0.1:")).run("--jobs", "1")
    assert sorted(outcome.said) == ["action -served", "inside -served true", "outside -served"], outcome


def test_a_failing_service_fails_the_job_with_its_log(boxed):
    boxed.jobs("""
        sick:
          runs-on: any
          services:
            db:
              image: box
              command: sh -c "echo no disk >&2; sleep 600"
              options: --health-cmd "echo refused; false" --health-interval 1s --health-retries 1
          steps: [{run: say no}]
        mute:
          runs-on: any
          services:
            db: {image: box, command: sleep 600, options: --health-cmd "exit 9" --health-interval 1s --health-retries 1}
          steps: [{run: say no}]
        dead:
          runs-on: any
          services:
            db: {image: box, command: sh -c "echo no password; exit 7", options: --health-cmd false}
          steps: [{run: say no}]
        """)
    outcome = boxed.run()
    assert (set(outcome.results.values()), outcome.said) == ({"failure"}, [])
    assert "'exit 9' failed: exit code 9" in outcome.text
    for message in "db is not healthy", "failed: refused", "] no disk", "ended with exit code 7", "] no password":
        assert message in outcome.text
    assert ledgers(boxed) == []
