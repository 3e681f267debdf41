def test_labels_that_only_a_run_can_tell_are_undecided_and_not_judged_by_their_words(project):
    project.configure('[machine]\nlabels = ["lab"]')
    project.jobs("""
        choose: {runs-on: lab, outputs: {runner: a}, steps: [run: a]}
        build:
          needs: choose
          runs-on: ${{ needs.choose.outputs.runner || 'windows-latest' }}
          strategy: {matrix: {cc: [gcc]}}
          steps: [run: a]
    """)
    _, leg = project.bringup("plan", "--json").json
    assert (leg["reason"], leg["undecided"]) == (None, "its labels come from the outputs of earlier jobs")
    assert "no leg has cc=gc" in project.bringup("plan", "--matrix", "cc=gc").stderr
