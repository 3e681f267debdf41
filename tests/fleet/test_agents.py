def test_jobs_run_on_the_agents_with_their_labels(fleet):
    fleet.start()
    fleet.agent("builder", "big")
    fleet.agent("profiler", "npu", apart=True)
    fleet.push_jobs("""
        build:
          runs-on: big
          outputs: {where: "${{ steps.it.outputs.where }}"}
          steps:
            - {id: it, run: 'echo "where=$RUNNER_NAME" >> $GITHUB_OUTPUT'}
        profile:
          needs: build
          runs-on: npu
          steps:
            - run: |
                say ${{ needs.build.outputs.where }} then $RUNNER_NAME with ${{ secrets.KEY }}
                echo ${{ secrets.KEY }} > $SCRATCH/key
    """)
    fleet.api("PUT", "repos/compiler/secrets/KEY", {"value": "hunter2-hunter2"})
    run = fleet.wait(fleet.dispatch())
    assert [(job["result"], job["machine"]) for job in run["jobs"]] == [("success", "builder"), ("success", "profiler")]
    assert "said: builder then profiler with ***" in fleet.logs(run["id"])
    assert fleet.project.await_file("key") == "hunter2-hunter2"
