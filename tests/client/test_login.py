"""A saved login. `tests/server/people/test_gitea_sign_in.py` gets one with a code."""

from sandboxes import needs_sandbox


def log_in(laptop, server, role="viewer"):
    for name in server.env():
        del laptop.env[name]
    return laptop.piped("login", f"{server.url}/", "--with-token", stdin=f"{server.tokens[role]}\r\n".encode())


def test_commands_find_a_login_unless_the_environment_says_otherwise(laptop, server):
    assert log_in(laptop, server).text == f"You are logged in to {server.url} as viewer.\n"
    assert "takes the role admin" in laptop.bringup("token", "list").stderr
    assert "takes the role admin" in laptop.bringup("token", "list", BRINGUP_URL=server.url).stderr
    assert "BRINGUP_TOKEN is not" in laptop.bringup("queue", BRINGUP_URL=f"{server.url}/other").stderr
    assert laptop.bringup("runs", "--json", BRINGUP_URL="local").json == []
    assert "no server runs in" in laptop.bringup("queue", BRINGUP_TOKEN="for-another-server").stderr
    assert "'bringup login --with-token'" in laptop.bringup("login").stderr

    assert laptop.bringup("logout").text == f"You are logged out of {server.url}.\n"
    assert server.api("GET", "me", role="viewer")["name"] == "viewer"
    assert "refuses the token" in laptop.piped("login", server.url, "--with-token", stdin=b"wrong").stderr
    assert not (laptop.home / "login.json").exists()


def test_after_a_login_a_command_on_a_run_takes_the_newer_of_the_two_places(laptop, server):
    def place(*words):
        done = laptop.bringup(*words, "--json")
        assert ("of this machine" in done.stderr) == ("url" not in done.json)
        return "server" if "url" in done.json else "laptop"

    laptop.steps("- run: exit 1").add()
    log_in(laptop, server, "developer")
    earlier = laptop.dispatch()
    assert laptop.run().code == 1
    assert laptop.bringup("shell", "1", "--", "echo", "inside").stdout == "inside\n"
    assert place("show") == "laptop"
    later = laptop.dispatch()
    assert int(later) > int(earlier)
    assert (place("show"), place("wait", later)) == ("server", "server")

    saved = laptop.home / "login.json"
    saved.write_text(saved.read_text().replace(server.tokens["developer"], "expired"))
    assert place("show") == "laptop"
    assert "refuses the token" in laptop.bringup("show", later).stderr


@needs_sandbox
def test_a_local_run_cannot_read_the_login(laptop, server):
    log_in(laptop, server)
    done = laptop.steps(f"- run: cat {laptop.home}/login.json").run("--isolation", "sandbox")
    assert "login.json: No such file" in done.text
