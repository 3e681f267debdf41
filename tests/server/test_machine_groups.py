"""Groups and drains on the server's own machine, and groups on a laptop."""

from labs import Lab

from bringup.store.drains import DrainRecord, DrainStore
from bringup.store.reserved_groups import ReservedGroupStore

CALLEE = """
    on: {workflow_call: {inputs: {group: {type: string}}}}
    jobs:
      main: {runs-on: {group: "${{ inputs.group }}", labels: any}, steps: [run: 'true']}
    """
JOBS = """
    call:
      strategy: {matrix: {group: [rack, cloud]}}
      uses: ./.github/workflows/callee.yml
      with: {group: "${{ matrix.group }}"}
    whole:
      runs-on: ${{ fromJSON('{"group":"ent/cloud"}') }}
      steps: [run: 'true']
    """


def unknown_groups(run):
    assert run["result"] == "success"
    return sorted(note["message"].split("'")[1] for job in run["jobs"] for note in job["annotations"])


def test_a_laptop_runs_every_group_and_warns_of_those_that_it_is_not_in(project):
    project.configure('[machine]\ngroup = "Rack"')
    project.workflow(CALLEE, "callee.yml").jobs(JOBS)
    assert unknown_groups(project.run().json) == ["cloud", "ent/cloud"]
    project.configure('[machine]\ngroup = "org/rack"')
    assert "config.toml:2" in (error := project.run().stderr) and "a group cannot be called 'org/rack'" in error


def test_the_servers_own_machine_stays_reserved_and_drained_through_a_restart(project, monkeypatch):
    project.configure('[machine]\ngroup = "rack"')
    project.workflow(CALLEE, "callee.yml")
    lab = Lab(project, monkeypatch).start()
    try:
        name = lab.server.local_host.name
        ReservedGroupStore(lab.server.database).reserve("rack", [])
        DrainStore(lab.server.database).save(name, DrainRecord("new fans", "ada", 1e9))
        lab.close()
        server = lab.start().server
        run = lab.dispatch("main.yml", JOBS)
        assert "reserved for other repositories" in lab.why_waiting(run)
        ReservedGroupStore(server.database).reserve("rack", [lab.repo.id])
        server.load_reserved_groups()
        assert lab.why_waiting(run).startswith(f"{name} is draining: new fans (ada, 2001-09-")
        server.local_host.set_drain(None)
        assert unknown_groups(lab.wait(run)) == ["cloud", "ent/cloud"]
    finally:
        lab.close()
