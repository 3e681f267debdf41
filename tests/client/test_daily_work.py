"""Rerun one job, follow a link in GitHub's form and pause a workflow, against a real server."""

JOBS = """
link:
  runs-on: any
  steps:
    - run: say ${{ env.BRINGUP_SERVER_URL || github.server_url }}/${{ github.repository }}/actions/runs/$GITHUB_RUN_ID
    - run: say ${{ job.check_run_id }}
bad: {runs-on: any, steps: [run: exit 1]}
"""


def test_rerun_a_job_follow_its_link_and_disable_its_workflow(laptop, server):
    run = laptop.jobs(JOBS).ended()
    again = laptop.bringup("rerun", run, "--job", "link")
    assert again.code == 1 and "[bad] ✗ failed in an earlier attempt" in again.text

    link, job_id = again.said
    browser, elsewhere = server.browser("developer"), f"{server.url}/other/repo/actions/runs/{run}"
    for rest, page in ("", ""), ("/attempts/1", "?attempt=1"), (f"/job/{job_id}", "/jobs/link?attempt=2"):
        assert browser.get(link + rest).headers["location"] == f"/runs/{run}{page}"
    assert [browser.get(url).status_code for url in (elsewhere, f"{link}/job/7")] == [404, 404]
    assert [server.client().get(url).status_code for url in (link, f"/badges/x/actions/runs/{run}")] == [401, 404]
    assert "Rerun this job" in browser.get(f"/runs/{run}/jobs/bad").text

    def workflow(*arguments):
        return laptop.bringup("workflow", *arguments, "--repo", laptop.repo)

    assert "did you mean 'main.yml'" in workflow("disable", "mian.yml").stderr
    assert workflow("disable", "main", "--reason", "<b>away").code == 0
    assert "disabled by developer at" in workflow("list").stdout
    page = browser.get(f"/repos/{laptop.repo}").text
    assert "&lt;b&gt;away" in page and "main.yml/enable" in page
    assert "developer has disabled the workflow main.yml: <b>away" in laptop.bringup("rerun", run).stderr
    assert workflow("enable", ".github/workflows/main.yml").code == 0
    assert server.wait(laptop.dispatch())["result"] == "failure"
    (entry,) = server.api("GET", "audit", action="workflow.disable")
    assert entry["subject"] == f"{laptop.repo}, .github/workflows/main.yml: <b>away"
