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
