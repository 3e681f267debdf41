"""People borrow the card of a server's own machine."""

# ruff: noqa: F811
import signal
import subprocess

from borrowers import Borrowers, card_config
from project import BRINGUP, eventually
from sandboxes import needs_sandbox
from serving import serving  # noqa: F401

JOB = "on: workflow_dispatch\njobs:\n  main:\n    runs-on: npu\n    steps:\n      - run: 'true'\n"


def start(serving, *flags):
    limits = "[server]\nmax_borrow_minutes = 90\nbusy_extension_minutes = 5\n"
    serving.project.configure(limits + card_config(serving.project, "here"))
    serving.project.workflow(JOB)
    serving.start(*flags)
    serving.add_repo()


def create_token(serving, name, **fields):
    return serving.api("POST", "tokens", {"role": "developer", "name": name, **fields})


@needs_sandbox
def test_a_shell_has_the_checkout_and_no_secret_and_only_its_owner_returns_to_it(serving):
    start(serving, "--isolation", "sandbox")
    project = serving.project
    serving.api("PUT", "repos/compiler/secrets/KEY", {"value": "the-secret"})
    project.write({"README": "edited\n", "new.txt": "untracked\n"})
    project.publish("lab/runtime", {"README": "other\n"})
    serving.api("POST", "repos", {"name": "runtime", "url": str(project.folder / "github/lab/runtime")})
    outsider = serving.client(token=create_token(serving, "eve", repos=["runtime"])["token"])
    namesake = serving.client(token=create_token(serving, "developer")["token"])

    with Borrowers(serving) as borrowers:
        first = borrowers.start("npu", "--minutes", "30", terminal=True)
        first.expect("You have npu0 on")
        first.type("echo $(cat README new.txt) $BRINGUP_DEVICES $(stty size) $(env | grep -c the-secret); X=$((6*7))\n")
        first.expect("edited untracked npu0 30 100 0")
        first.type("echo asleep $X; sleep 600\n")
        first.expect("asleep 42")
        first.process.send_signal(signal.SIGHUP)
        assert first.finish() == 129

        route = f"/api/borrowings/{first.id}"
        for other in outsider, namesake, serving.client("admin"):
            assert other.post(f"{route}/shell", json={}).status_code == 403
            assert other.post(f"{route}/extend", json={"minutes": 1}).status_code == 403
        assert outsider.delete(route).status_code == namesake.delete(route).status_code == 403
        assert outsider.post("/api/borrowings", json={"labels": ["npu"], "repo": "compiler"}).status_code == 404
        eve = serving.client(token=create_token(serving, "eve")["token"])
        assert eve.post(f"/api/runs/{first.id}/cancel").status_code == 403
        [seen] = outsider.get("/api/borrowings").json()
        assert (seen["owner"], seen["devices"], seen["repository"]) == ("developer", ["npu0"], None)

        for route_of_all in "/queue", "/devices", "/machines", "/api/queue", "/api/devices", "/api/machines":
            text = outsider.get(route_of_all).text
            assert ("developer" in text, "until" in text, "compiler" in text) == (True, True, False), route_of_all

        developer = serving.client("developer")
        assert "at most 90 minutes" in developer.post(f"{route}/extend", json={"minutes": 61}).text
        assert developer.post(f"{route}/extend", json={"minutes": 2}).json()["until"] == seen["until"] + 120
        job = serving.dispatch()
        eventually(lambda: serving.api("GET", "queue")["waiting"])
        refusal = developer.post(f"{route}/extend", json={"minutes": 4}).json()["error"]
        assert "others wait" in refusal
        assert "at most 3 more" in refusal

        again = borrowers.start("--attach", terminal=True)
        again.expect("asleep 42")  # the recent output is shown again
        again.type("\x03")
        again.expect("^C")
        assert serving.api("GET", f"runs/{job}")["jobs"][0]["machine"] is None
        again.type("exit $X\n")
        assert again.finish() == 42
        assert "You have given back npu0" in again.output
    assert serving.wait(job)["result"] == "success"
    assert developer.post(f"/api/runs/{first.id}/rerun").status_code == 409

    def actions():
        return {entry["action"] for entry in serving.api("GET", "audit", action="borrowing")}

    eventually(lambda: actions() == {f"borrowing.{what}" for what in ("request", "attach", "extend", "end")})


def test_a_command_has_pipes_and_a_borrowing_ends_with_its_time_or_its_owners_right(serving, stress):
    start(serving)
    project, env = serving.project, serving.project.env | serving.env("developer")
    data = bytes(range(256)) * 4096
    command = [*BRINGUP, "borrow", "npu", "--", "sh", "-c", "cat; ls >&2; echo oops >&2; exit 3"]
    done = subprocess.run(command, input=data, env=env, cwd=project.scratch, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout == data) == (3, True), done.stderr
    assert b"the workspace is empty" in done.stderr
    assert b".\noops\nYou have given back" in done.stderr

    developer = serving.client("developer")
    shown = [project.bringup("runs", **serving.env()).stdout, developer.get("/").text, developer.get("/runs/1").text]
    assert [("Borrowing" in text, "~none" in text) for text in shown] == [(True, False)] * 3
    for body, error in [
        ({"labels": ["npv"]}, "no device has the label 'npv'"),
        ({"labels": ["npu"], "minutes": 91}, "at most 90 minutes"),
        ({"labels": ["npu", "${{ 1 }}"]}, "labels"),
        ({"labels": ["npu"], "repo": "compiler", "commit": "--help"}, "has no commit"),
    ]:
        assert error in developer.post("/api/borrowings", json=body).json()["error"]

    with Borrowers(serving) as borrowers:
        token = create_token(serving, "ada")
        holder = borrowers.start("npu", "--", "sh", "-c", "echo in; sleep 600", token=token["token"])
        holder.expect("in\n")
        waiter = borrowers.start("npu", "--no-checkout", "--", "true")
        waiter.expect("Waiting, since")
        waiter.process.send_signal(signal.SIGINT)
        assert waiter.finish() == 130
        eventually(lambda: len(serving.api("GET", "borrowings")) == 1)
        if stress:
            vanished = serving.api("POST", "borrowings", {"labels": ["npu"]}, "developer")
            assert "nothing was heard from developer" in serving.wait(vanished["id"])["reason"]

        short = borrowers.start("npu", "--no-checkout", "--minutes", "0.03", "--", "sleep", "600")
        holder.process.kill()
        serving.api("DELETE", f"tokens/{token['id']}")
        assert serving.wait(holder.id)["reason"] == "ada no longer has the right to it"
        assert short.finish() in (124, 2)  # or it was over before a slow machine could attach
        assert "has ended" in short.output
