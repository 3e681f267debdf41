"""A real `bringup serve --fleet` on real Temporal, and real agents. Import the fixture with `from fleets import fleet`.

fleet.start()
agent = fleet.agent("a", "npu", own_network=True)    # it has joined by now
agent.disconnect(); agent.reconnect(); agent.kill(); agent.start(); fleet.restart(); fleet.kill_temporal()
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress

import pytest
from project import BRINGUP, eventually
from serving import ServerProcess

from bringup import __version__
from bringup.agent.client import ServerClient
from bringup.agent.protocol import PROTOCOL
from bringup.client.errors import ServerRefused
from bringup.system.stop_token import StopToken
from bringup.worker.capacity import Capacity

QUICK = "silence_seconds = 3\ngrace_seconds = 6\n"
# A job that puts its process id into $SCRATCH/NAME-OF-ITS-AGENT, and waits for $SCRATCH/go.
HELD = """
main:
  runs-on: any
  steps:
    - run: echo $$ > $SCRATCH/$RUNNER_NAME; say on $RUNNER_NAME; until test -e $SCRATCH/go; do sleep 0.05; done
"""

# Run in a new network namespace: hand a socket that listens there to the test, and become the agent.
_IN_OWN_NETWORK = """
import os, socket, sys
listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
with socket.socket(fileno=int(sys.argv[2])) as test:
    socket.send_fds(test, [b"."], [listening.fileno()])
os.execv(sys.argv[3], sys.argv[3:])
"""
_UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class TcpProxy:
    """The only way out of an agent's network. While it is disconnected, bytes and closes wait, as they do in TCP."""

    def __init__(self, port):
        self.connected = threading.Event()
        self.connected.set()
        self._port = port
        self._listening = None

    def listen(self, listening):
        self.close()
        self._listening = listening
        threading.Thread(target=self._accept, args=[listening], daemon=True).start()

    def close(self):
        if self._listening:
            self._listening.shutdown(socket.SHUT_RDWR)
            self._listening.close()

    def _accept(self, listening):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._forward, args=[listening.accept()[0]], daemon=True).start()

    def _forward(self, near):
        self.connected.wait()
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (back := threading.Thread(target=self._copy, args=[far, near], daemon=True)).start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, target):
        with suppress(OSError):
            while piece := source.recv(2**16):
                self.connected.wait()
                target.sendall(piece)
        self.connected.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class Agent:
    def __init__(self, fleet, name, flags, home, env, own_network):
        self.name = name
        self.home = home
        self.process = None
        self._command = [*BRINGUP, "agent", "--name", name, "--isolation", "none", "--jobs", "2", *flags]
        self._env = fleet.project.env | fleet.env("agent") | {"BRINGUP_HOME": str(home)} | env
        self._output = fleet.project.folder / f"agent-{len(fleet.agents)}.log"
        self._port = int(fleet.url.rpartition(":")[2])
        self._proxy = TcpProxy(self._port) if own_network else None

    def start(self, wait=True):
        self._output.touch()
        joins = self.output.count("has joined")
        with self._output.open("ab") as output:
            options = {"env": self._env, "stdout": output, "stderr": output}
            self.process = (
                self._start_in_own_network(options) if self._proxy else subprocess.Popen(self._command, **options)
            )
        if wait:
            eventually(lambda: self.output.count("has joined") > joins or self.process.poll() is not None)
            assert self.process.poll() is None, self.output
        return self

    def _start_in_own_network(self, options):
        near, far = socket.socketpair()
        with near:
            with far:
                launcher = [*_UNSHARE, sys.executable, "-c", _IN_OWN_NETWORK, str(self._port), str(far.fileno())]
                process = subprocess.Popen([*launcher, *self._command], pass_fds=[far.fileno()], **options)
            descriptors = socket.recv_fds(near, 1, 1)[1]
        if not descriptors:
            pytest.skip(f"there are no network namespaces here: {self.output}")
        self._proxy.listen(socket.socket(fileno=descriptors[0]))
        return process

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def disconnect(self):
        self._proxy.connected.clear()

    def reconnect(self):
        self._proxy.connected.set()

    @property
    def output(self):
        return self._output.read_text()

    def close(self):
        if self.process:
            self.kill()
        if self._proxy:
            self.reconnect()
            self._proxy.close()


class FakeAgent:
    """It speaks for an agent, and runs nothing."""

    def __init__(self, fleet, name, token="agent"):
        self.client = ServerClient(fleet.url, fleet.tokens[token], name)

    def call(self, method, path, **options):
        return self.client.call(method, path, StopToken(60), **options)

    def refusal(self, method, path, **options):
        with pytest.raises(ServerRefused) as refused:
            self.call(method, path, **options)
        return refused.value

    def join_request(self, label, slots=1):
        report = {"offer": Capacity([label], slots).as_json(), "holdings": [], "leaving": False}
        return {"version": __version__, "protocol": PROTOCOL, "seat": "", "report": report}

    def next_job(self):
        desired_state = {"digest": "", "jobs": []}
        while not desired_state["jobs"]:
            desired_state = self.call(
                "POST", "poll", json={"seen": desired_state["digest"], "running": [], "dropped": []}
            ).json()
        return f"jobs/{desired_state['jobs'][0]}"


class Fleet(ServerProcess):
    def __init__(self, project):
        super().__init__(project)
        self.agents = []
        self.configure()

    def configure(self, text="", timing=QUICK):
        """The server's config.toml. `text` goes on in its [server] section."""
        self.project.configure(f"[server]\n{timing}{textwrap.dedent(text)}")

    def start(self, *flags, **env):
        return super().start(*(("--fleet", *flags) if flags or not self.url else ()), **env)

    def agent(self, name, *labels, config=None, flags=(), home=None, own_network=False, wait=True, **env):
        """A machine with a home and devices of its own. With `own_network` it has a network namespace too."""
        home = home or self.project.folder / f"home-{name}"
        if config is not None:
            self.project.write({"config.toml": config}, home)
        env = {"BRINGUP_LOCKS": str(self.project.folder / f"locks-{name}"), **env}
        flags = [*(f"--label={label}" for label in labels), *flags]
        self.agents.append(agent := Agent(self, name, flags, home, env, own_network))
        return agent.start(wait)

    @property
    def temporal_pid(self):
        return int(self.project.await_file(self.project.home / "temporal/pid"))

    def kill_temporal(self):
        """The server starts it again."""
        with suppress(ProcessLookupError):
            os.kill(self.temporal_pid, signal.SIGKILL)

    def push_jobs(self, text):
        """Make these the jobs of main.yml, in the repository that `dispatch` names by default."""
        self.project.workflow("on: workflow_dispatch\njobs:\n" + textwrap.indent(textwrap.dedent(text), "  "))
        self.project.commit({}) if self.api("GET", "repos") else self.add_repo()

    def logs(self, run):
        return self.project.bringup("logs", str(run), **self.env()).stdout

    def close(self):
        for agent in self.agents:
            agent.close()
        super().close()
        for agent in self.agents:
            assert "Traceback" not in agent.output, agent.output


@pytest.fixture
def fleet(project):
    """It is not started yet, so that a test can configure it first."""
    if not shutil.which("temporal"):
        pytest.skip("'temporal' is not on the PATH")
    fleet = Fleet(project)
    yield fleet
    fleet.close()
