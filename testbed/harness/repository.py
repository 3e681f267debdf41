"""A stand-in for a repository on github.com."""

import shutil
import subprocess
from pathlib import Path


class Repository:
    def __init__(self, root: Path, env):
        self.root = root
        self._env = env

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @property
    def sha(self):
        return self.git("rev-parse", "HEAD")

    def copy(self, folder):
        shutil.copytree(folder, self.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def replace(self, name, old, new):
        """Edit a file, as a scenario does to plant a fault."""
        text = (self.root / name).read_text()
        assert old in text, f"{name} has no {old!r}"
        self.write({name: text.replace(old, new)})

    def add_submodule(self, name, path):
        """Commit github.com's `name` at `path`. It stays uninitialised here, so a checkout has to fetch it."""
        self.git("submodule", "--quiet", "add", f"https://github.com/{name}.git", path)
        self.commit(f"Add {name}")
        self.git("submodule", "--quiet", "deinit", path)

    def commit(self, message):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.sha
