"""Which steps qualify for a snapshot by themselves."""

import pytest

from bringup.warm.snapshots.install_steps import is_setup_action, only_installs


@pytest.mark.parametrize(
    "script",
    [
        "sudo apt-get update\nsudo apt-get install -y binutils ninja-build g++",
        "apt update && DEBIAN_FRONTEND=noninteractive TZ=Etc/UTC apt-get -y install tzdata",
        "sudo -E apt-get -o Acquire::Retries=3 install \\\n  cmake \\\n  clang > /dev/null 2>&1  # it's quiet",
        "sudo apt-get install linux-headers-$(uname -r) $(cat packages.txt); sudo rm -rf /var/lib/apt/lists/*",
        "python3 -m pip install --upgrade pip wheel\npython3 -m pip install 'numpy>=1.22' \"lit<19\"",
        'python -m venv v && source v/bin/activate\npip install -r a.txt\necho "$PWD/v/bin" >> "$GITHUB_PATH"',
        "python3.12 -m venv .venv; .venv/bin/pip -q install -e '.[test]'; .venv/bin/python --version",
        "uv sync --locked",
        "/opt/micromamba create -y -n a jq",
        "conda env create -f environment.yml",
        "cd web && npm ci",
        "sudo dpkg -i tool.deb",
        "pip install flake8\nif [ -f requirements.txt ]; then pip install -r requirements.txt; fi",
        'if [[ "$RUNNER_OS" == Linux ]]; then\n  sudo apt-get -qq install a\nelse\n  brew install a\nfi',
        "if ! command -v ninja &> /dev/null; then time pip install ninja; fi",
        "pip install -r a.txt 2>&1 | tee pip.log",
        'for file in a b; do pip install -r "$file.txt"; done',
        "(cd web && npm ci) || { echo failed; exit 1; }",
        "grep -v '^#' packages.txt | xargs sudo apt-get install -y; xargs pip install < more.txt",
        "wget -O - https://apt.llvm.org/llvm-snapshot.gpg.key | sudo apt-key add -; sudo apt install clang",
        "curl -fsSL https://a.org/gpg | sudo gpg --dearmor -o /usr/share/keyrings/a.gpg; sudo apt install a",
        'source "$(conda info --base)/etc/profile.d/conda.sh"; conda create -n a python',
    ],
)
def test_a_script_that_only_installs_qualifies(script):
    assert only_installs(script, "")


@pytest.mark.parametrize(
    "script",
    [
        "",
        "echo hello",
        "sudo apt-get update",
        "pip install pytest && pytest",
        "pip install pytest\npython -m pytest",
        "pip install a & pytest",
        "pip install a; ./pip install b",
        "pip install $(./versions.sh)",
        'pip install "`date`"',
        'pip install a; echo "at=$(date)" >> $GITHUB_OUTPUT',
        "pip install a; echo port=$RANDOM >> $GITHUB_ENV",
        "pip install a; echo x#y; make",
        "curl -fsSL https://example.com/install.sh | sh",
        "source setup.sh; pip install a",
        "if pytest; then pip install a; fi",
        "pip install a; for test in *.py; do python $test; done",
        "pip install a; ls tests | xargs pytest",
        "pip install a; (make)",
        "pip install a; curl -f http://localhost:8080/health",
        "pip install a; curl https://a.org/gpg | sh",
        "pip install a; echo 64 | sudo tee /proc/sys/vm/nr_hugepages",
        "pip install a; echo 1 > /sys/class/card/reset",
        "pip install a; echo $(cat /proc/uptime) > started",
        "pip install a; cat <<END\nls\nEND",
        "pip install a; echo $((RANDOM))",
        "pip install -r <(make requirements)",
        "sudo -u builder make install",
        "npm install-test",
        "npm run install",
        "uv run pytest",
        "yarn test",
        "conda run pytest",
        "pip install 'a",
        'pip install a; tr "\\\\\n" b',
    ],
)
def test_a_script_that_may_do_more_does_not(script):
    assert not only_installs(script, "")


@pytest.mark.parametrize(
    ("shell", "qualifies"),
    [("bash", True), ("bash -el {0}", True), ("python", False), ("xvfb-run bash {0}", False)],
)
def test_only_a_plain_shell_is_understood(shell, qualifies):
    assert only_installs("pip install a", shell) == qualifies


def test_setup_actions_are_known_by_name():
    names = "actions/setup-python", "julia-actions/setup-julia", "actions/cache", "lab/tools/setup-card"
    assert list(map(is_setup_action, names)) == [True, True, False, False]
