"""`bringup runner` as a process, against the stand-in for GitHub's service."""

import json
import signal
import subprocess

import project as projects
from github_service import TOKEN
from project import eventually
from real_runner import QUICK_START


class HostedRunner:
    def __init__(self, project, github, prefix):
        self.project, self.github = project, github
        self.process = None
        self._log = project.folder / "runner.log"
        project.env = {name: value for name, value in project.env.items() if "proxy" not in name.lower()}
        project.env |= QUICK_START | {"RUNNER_PREFIX": str(prefix), "GH_TOKEN": TOKEN}
        self.configure()

    def configure(self, text="", cards=0, machine="", sandbox="", shared=()):
        """A card is a file, which is sick while $SCRATCH has sick-ID. Jobs can write to $SCRATCH."""
        scratch = self.project.scratch
        lines = ["[machine]", 'untrusted_env = ["DOTNET_*", "SCRATCH", "ENGINE"]', machine]
        lines += ["[sandbox]", f"share = {json.dumps(list(map(str, [scratch, *shared])))}", sandbox, text]
        for number in range(cards):
            (node := self.project.folder / f"card{number}").touch()
            lines += ["[[devices]]", f'id = "npu{number}"', 'kind = "npu"', f'nodes = ["{node}"]']
            lines.append(f'health = "test ! -e {scratch}/sick-npu{number}"')
        self.project.configure("\n".join(lines))

    def start(self, *flags, url=None):
        command = [*projects.BRINGUP, "runner", "--url", url or self.github.repository_url, "--name", "box", *flags]
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(command, cwd=self.project.folder, env=self.project.env, **streams)
        return self

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition):
        def is_met():
            assert self.process.poll() is None and "Traceback" not in self.output, self.output
            return condition()

        eventually(is_met)

    def await_output(self, text, count=1):
        self.wait_until(lambda: self.output.count(text) >= count)

    def finish(self, job):
        """Wait until GitHub and bringup have both seen a job's end, and return bringup's record of its run."""
        self.wait_until(job.completed.is_set)
        run_id = self.run_id(job)
        self.await_output(f"Run {run_id} has ended")
        return self.json("show", run_id)

    def run_id(self, job):
        self.await_output(f", of {job.run.url}.")
        return next(line.split()[3] for line in self.output.splitlines() if line.endswith(f", of {job.run.url}."))

    def json(self, *arguments):
        return json.loads(self.project.bringup(*arguments, "--json").stdout)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(120) == 0 and "Traceback" not in self.output, self.output

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            print(self.output)
