"""Secrets for several repositories, and for all, on the command line."""


def test_a_secret_is_set_once_for_several_repositories_or_for_all(laptop, server):
    first, second = laptop.add().repo, f"{laptop.repo}-second"
    both = "--repo", first, "--repo", second
    assert laptop.admin("secret", "set", "shared", "--all-repos", stdin=b"for all").code == 0
    try:
        assert laptop.admin("secret", "set", "SHARED", *both, stdin=b"own").code == 2  # the second is not there yet
        laptop.git("clone", "-q", "--bare", str(laptop.upstream), str(url := laptop.folder / "second.git"))
        server.api("POST", "repos", {"name": second, "url": str(url), "poll_seconds": 0})
        listed = laptop.admin("secret", "list", *both, "--json").json
        assert [(one["repo"], one["all_repos"]) for one in listed] == [(first, True), (second, True)]
        assert "secret of all repositories" in server.browser("viewer").get(f"/repos/{second}").text

        assert laptop.admin("secret", "set", "SHARED", *both, stdin=b"own").stdout.count("is set") == 2
        assert f"{first}, {second}" in laptop.bringup("secret", "list", "--all-repos").stdout
        token = server.api("POST", "tokens", {"role": "admin", "repos": [first]})["token"]
        member = server.client(token=token)
        assert [one["overridden_in"] for one in member.get("/api/secrets").json()] == [[first]]
        assert member.put("/api/secrets/SHARED", json={"value": "x"}).status_code == 403

        assert member.delete(f"/api/repos/{first}/secrets/SHARED").status_code == 204
        removed = laptop.admin("secret", "remove", "SHARED", *both)
        assert (removed.code, removed.stdout) == (2, f"The secret SHARED of {second} is removed.\n")
        assert "--all-repos" in removed.stderr
    finally:
        assert laptop.admin("secret", "remove", "SHARED", "--all-repos").code == 0


def test_a_flag_that_takes_one_value_warns_when_it_is_repeated(laptop):
    done = laptop.add().bringup("environment", "list", "--repo", "other", "--repo", laptop.repo)
    assert (done.code, done.stderr) == (0, "warning: --repo is given more than once, and only the last one counts\n")
