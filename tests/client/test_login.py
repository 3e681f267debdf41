"""A saved login. `tests/server/people/test_gitea_sign_in.py` gets one with a code."""

from sandboxes import needs_sandbox


def log_in(laptop, server):
    for name in server.env():
        del laptop.env[name]
    return laptop.piped("login", f"{server.url}/", "--with-token", stdin=f"{server.tokens['viewer']}\r\n".encode())


def test_commands_find_a_login_unless_the_environment_says_otherwise(laptop, server):
    assert log_in(laptop, server).text == f"You are logged in to {server.url} as viewer.\n"
    assert "takes the role admin" in laptop.bringup("token", "list").stderr
    assert "takes the role admin" in laptop.bringup("token", "list", BRINGUP_URL=server.url).stderr
    assert "BRINGUP_TOKEN is not" in laptop.bringup("queue", BRINGUP_URL=f"{server.url}/other").stderr
    assert "no server runs in" in laptop.bringup("queue", BRINGUP_TOKEN="for-another-server").stderr
    assert "'bringup login --with-token'" in laptop.bringup("login").stderr

    assert laptop.bringup("logout").text == f"You are logged out of {server.url}.\n"
    assert server.api("GET", "me", role="viewer")["name"] == "viewer"
    assert "refuses the token" in laptop.piped("login", server.url, "--with-token", stdin=b"wrong").stderr
    assert not (laptop.home / "login.json").exists()


@needs_sandbox
def test_a_local_run_cannot_read_the_login_and_says_how_to_reach_it(laptop, server):
    log_in(laptop, server)
    done = laptop.steps(f"- run: cat {laptop.home}/login.json").run("--isolation", "sandbox")
    assert "login.json: No such file" in done.text
    assert "put BRINGUP_URL=local before" in done.text
