from pathlib import Path

from bringup.isolation.tool_cache import ToolCache

TOOL = "julia/1.10.0/x64"


def register(cache):
    """As setup-julia does, before it downloads anything."""
    Path(cache.path, TOOL).mkdir(parents=True)
    Path(cache.path, f"{TOOL}.complete").touch()


def has_tool(cache):
    return Path(cache.path, f"{TOOL}.complete").exists()


def test_another_job_sees_a_tool_only_once_it_is_whole(home):
    installing = ToolCache(home, "lab/compiler")
    register(installing)
    assert not has_tool(ToolCache(home, "lab/compiler"))
    Path(installing.path, TOOL, "julia").write_text("whole")
    installing.settle(keep=True)
    later = ToolCache(home, "lab/compiler")
    assert has_tool(later)
    assert Path(later.path, TOOL, "julia").read_text() == "whole"


def test_what_a_killed_job_left_half_installed_is_removed(home):
    killed = ToolCache(home, "lab/compiler")
    register(killed)
    killed.release()
    following = ToolCache(home, "lab/compiler")
    assert following.path == killed.path
    assert not has_tool(following)


def test_a_tool_outlasts_a_job_that_fails_later_but_not_a_failed_installation(project):
    install = 'cd "$RUNNER_TOOL_CACHE"; mkdir -p {0}/1/x64; touch {0}/1/x64.complete'
    project.steps(f"- run: {install.format('good')}\n- run: {install.format('bad')}; exit 1").run()
    assert project.steps('- run: cd "$RUNNER_TOOL_CACHE"; say */*/*.complete').run().said == ["good/1/x64.complete"]


def test_another_repository_has_its_own_tools(home):
    ours = ToolCache(home, "lab/compiler")
    register(ours)
    ours.settle(keep=True)
    ours.release()
    assert not has_tool(ToolCache(home, "lab/runtime"))


def test_a_tool_of_the_host_that_a_job_links_in_is_left_alone(home, tmp_path):
    (tmp_path / "host/1.10.0/x64").mkdir(parents=True)
    (tmp_path / "host/1.10.0/x64.complete").touch()
    failing = ToolCache(home, "lab/compiler")
    Path(failing.path, "julia").symlink_to(tmp_path / "host")
    failing.settle(keep=False)
    failing.release()
    ToolCache(home, "lab/compiler").settle(keep=True)
    assert sorted(path.name for path in (tmp_path / "host/1.10.0").iterdir()) == ["x64", "x64.complete"]


def test_a_kept_job_gets_its_own_cache_back(home):
    first, second = ToolCache(home, "lab/compiler"), ToolCache(home, "lab/compiler")
    first.release(), second.release()
    assert ToolCache(home, "lab/compiler", second.path).path == second.path
