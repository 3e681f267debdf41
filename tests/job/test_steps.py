import signal

import pytest


def test_later_steps_see_env_path_and_outputs(project):
    done = project.steps("""
        - id: first
          run: |
            echo CC=clang >> "$GITHUB_ENV"
            printf 'flags<<END\\n-O2\\n-g\\nEND\\n' >> "$GITHUB_OUTPUT"
            echo /opt/llvm/bin >> "$GITHUB_PATH"
        - run: say $CC ${PATH%%:*} $FLAGS
          env: {FLAGS: '${{ steps.first.outputs.FLAGS }}'}
    """).run()
    assert done.said == ["clang /opt/llvm/bin -O2 -g"]


def test_env_precedence(project):
    done = project.workflow("""
        on: push
        env: {A: workflow, B: workflow, C: workflow, D: workflow}
        jobs:
          main:
            runs-on: any
            env: {B: job, C: job, D: job}
            steps:
              - run: say $A $B $C $D $GITHUB_JOB [${{ env.a }}]
                env: {D: step, GITHUB_JOB: mine}
    """).run("--env", "C=flag", "--env", "D=flag")
    assert done.said == ["workflow job flag step main []"]


def test_status_functions_and_continue_on_error(project):
    done = project.steps("""
        - {id: soft, run: exit 3, continue-on-error: true}
        - run: say ${{ steps.soft.outcome }} ${{ steps.soft.conclusion }}; exit 4
        - run: say plain
        - {run: 'say ${{ job.status }}', if: failure()}
        - {run: say cancelled, if: cancelled()}
    """).run()
    assert done.code == 1
    assert done.said == ["failure success", "failure"]
    steps = done.json["jobs"][0]["steps"]
    assert [step["conclusion"] for step in steps] == ["success", "failure", "skipped", "success", "skipped"]
    assert "exit code 4" in done.text


@pytest.mark.parametrize(
    ("shell", "script", "said"),
    [
        ("", "false | true; say survived", ["survived"]),
        ("bash", "false | true; say survived", []),
        ("bash {0}", "false; say survived", ["survived"]),
        ('sh -c ". \\"$0\\"; say $1" {0} "two  words"', "true", ["two words"]),
        ("perl -l {0}", 'print "said: perl"', ["perl"]),
    ],
)
def test_shells(project, shell, script, said):
    setting = f"shell: '{shell}', " if shell else ""
    assert project.steps(f"- {{{setting}run: '{script}'}}").run().said == said


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{run: x, shell: 'julia-0.1 {0}'}", "julia-0.1: command not found; install it"),
        ("{run: x, shell: bsah}", "did you mean 'bash'?"),
        ("{run: x, working-directory: build}", "the working directory 'build' does not exist"),
        ("run: echo ${{ fromJSON(github.job) }}", "main.yml:6:14: fromJSON() cannot read 'main'"),
        ("run: echo oops >> $GITHUB_ENV", "cannot take in GITHUB_ENV: its line 1 is 'oops'"),
        ("run: echo 'x<<END' >> $GITHUB_OUTPUT", "the value of 'x' from line 1 never ends"),
        ("run: echo ::set-env name=A::1", "it is disabled; write to $GITHUB_ENV"),
        ("run: echo ::stop-commands::echo", "its token is easy to guess"),
        ("run: kill -SEGV $$", "exit code 139 (SIGSEGV)"),
    ],
)
def test_a_faulty_step_fails_and_says_why(project, step, message):
    done = project.steps(f"- {step}\n- {{run: say went on, if: failure()}}").run()
    assert (done.code, done.said) == (1, ["went on"])
    assert message in done.text


def test_an_oversized_variable_is_named(project):
    done = project.steps("""
        - run: echo "HUGE=$(head -c 3000000 /dev/zero | tr '\\0' x)" >> $GITHUB_ENV
        - run: say reached
    """).run()
    assert "the environment is too large: HUGE has 3,000,000 characters" in done.text


def test_a_step_may_empty_the_temporary_folder(project):
    done = project.steps('- run: rm -rf "$RUNNER_TEMP"/*\n- run: say fine').run()
    assert (done.code, done.said) == (0, ["fine"])


def test_annotations_and_summaries_are_recorded(project):
    done = project.steps("""
        - run: |
            echo '::warning file=a.c,line=3,col=9,title=Cast%3A bad::first%0Asecond'
            echo '##[error]old style' >&2
            echo '::llvm::Value is no command'
            echo '## Sizes' >> $GITHUB_STEP_SUMMARY
    """).run()
    job = done.json["jobs"][0]
    assert job["result"] == "success"
    assert sorted(tuple(note.values()) for note in job["annotations"]) == [
        (1, "error", "old style", None, None, None, None),
        (1, "warning", "first\nsecond", "Cast: bad", "a.c", 3, 9),
    ]
    assert job["steps"][0]["summary"] == "## Sizes\n"
    assert "::llvm::Value is no command" in done.text


def test_problem_matchers_follow_several_lines(project):
    project.write(
        {
            "lint.json": r"""
        {"problemMatcher": [{"owner": "lint", "severity": "warning", "pattern": [
            {"regexp": "^In (?<name>\\S+):$", "file": 1},
            {"regexp": "^  (\\d+): (.*)$", "line": 1, "message": 2, "loop": true}]}]}
    """
        }
    )
    done = project.steps(r"""
        - uses: actions/checkout@v4
        - run: |
            echo ::add-matcher::lint.json
            printf 'In src/a.c:\n  1: \033[31mone\033[0m\n  2: two\nother\n  3: stray\n'
        - run: |
            echo '::remove-matcher owner=lint::'
            printf 'In src/b.c:\n  4: unheard\n'
    """).run()
    notes = [
        (note["level"], note["file"], note["line"], note["message"]) for note in done.json["jobs"][0]["annotations"]
    ]
    assert notes == [("warning", "src/a.c", 1, "one"), ("warning", "src/a.c", 2, "two")]


def test_debug_lines_need_the_switch(project):
    project.steps("- run: echo ::debug::inner; say [$RUNNER_DEBUG]")
    assert "Debug: inner" not in project.run().text
    done = project.run("--var", "ACTIONS_STEP_DEBUG=true")
    assert done.said == ["[1]"]
    assert "Debug: inner" in done.text


def test_background_steps_overlap_and_show_their_effects_when_waited_for(project):
    done = project.steps("""
        - id: server
          background: true
          run: echo port=80 >> $GITHUB_OUTPUT; until [ -e asked ]; do sleep 0.02; done
        - {id: endless, background: true, run: sleep 600}
        - run: touch asked; say [${{ steps.server.outputs.port }}]
        - wait: server
        - cancel: endless
        - parallel:
            - run: touch a; until [ -e b ]; do sleep 0.02; done
            - run: touch b; until [ -e a ]; do sleep 0.02; done
        - run: say ${{ steps.server.outputs.port }} ${{ steps.endless.outcome }}
    """).run()
    assert (done.code, done.said) == (0, ["[]", "80 cancelled"])


def test_a_background_step_that_nobody_waits_for_still_fails_the_job(project):
    done = project.steps("- {run: exit 1, background: true}\n- run: say next").run()
    assert (done.code, done.said) == (1, ["next"])


def test_a_child_that_holds_the_output_does_not_hang_the_job(project):
    done = project.steps("""
        - run: (until [ -e go ]; do sleep 0.02; done; say late; touch gone; sleep 600) &
        - run: touch go; until [ -e gone ]; do sleep 0.02; done; sleep 0.3
    """).run()
    assert (done.code, done.said) == (0, ["late"])


def test_an_interrupt_cancels_the_step_and_runs_the_clean_up(project):
    process = project.steps("""
        - run: trap 'say interrupted; exit 1' INT; echo > $SCRATCH/ready; sleep 600
        - run: say plain
        - {run: say failure, if: failure()}
        - {run: say cancelled, if: cancelled()}
        - {run: say always, if: always()}
    """).start()
    project.await_file("ready")
    process.send_signal(signal.SIGINT)
    done = project.finish(process)
    assert (done.code, done.json["result"]) == (130, "cancelled")
    assert done.said == ["interrupted", "cancelled", "always"]


def test_a_step_that_runs_always_outlasts_one_interrupt_but_not_two(project):
    process = project.steps("""
        - if: always()
          run: |
            trap '' INT TERM
            echo > $SCRATCH/ready
            until [ -e $SCRATCH/sent ]; do sleep 0.02; done; sleep 0.5
            echo > $SCRATCH/survived; sleep 600
        - {run: say always, if: always()}
    """).start()
    project.await_file("ready")
    process.send_signal(signal.SIGINT)
    (project.scratch / "sent").touch()
    project.await_file("survived")
    process.send_signal(signal.SIGINT)
    done = project.finish(process)
    assert (done.code, done.said) == (130, [])


def test_a_path_that_the_workflow_sets_does_not_hide_the_shell(project):
    done = project.steps("""
        - {run: 'echo said: default', env: {PATH: '/opt/x/bin:$PATH'}}
        - {run: 'echo said: named', shell: bash, env: {PATH: /nowhere}}
    """).run()
    assert done.said == ["default", "named"]


def test_continue_on_error_sees_its_own_step_and_does_not_cover_a_broken_condition(project):
    done = project.steps("""
        - id: a
          run: printf 'ok=no\\nOK=maybe\\nok=yes' >> $GITHUB_OUTPUT; exit 1
          timeout-minutes: 1e308
          continue-on-error: ${{ steps.a.outputs.OK == 'yes' }}
        - {if: "fromJSON('{')", continue-on-error: true, run: say ran}
    """).run()
    assert [step["conclusion"] for step in done.json["jobs"][0]["steps"]] == ["success", "failure"]


def test_a_background_step_can_be_cancelled_while_it_waits_for_its_turn(project):
    servers = "".join(f"- {{id: s{n}, background: true, run: 'touch {n}; sleep 600'}}\n" for n in range(10))
    servers += "- run: until [ $(ls | wc -l) = 10 ]; do sleep 0.02; done\n"
    ends = "".join(f"- cancel: s{n}\n" for n in range(10))
    done = project.steps(servers + "- {id: late, background: true, run: say ran}\n- cancel: late\n" + ends).run()
    assert (done.code, done.said) == (0, [])


def test_cancellation_ends_a_background_step_whatever_its_condition(project):
    process = project.steps("- {if: always(), background: true, run: echo > $SCRATCH/ready; sleep 600}").start()
    project.await_file("ready")
    process.terminate()
    assert project.finish(process).json["jobs"][0]["steps"][0]["outcome"] == "cancelled"


def test_each_step_has_its_own_empty_command_files(project):
    done = project.steps("""
        - run: echo "$GITHUB_OUTPUT" > first; ln -sf /dev/null "$GITHUB_ENV"
        - id: second
          run: test "$GITHUB_OUTPUT" != "$(cat first)"; echo late=1 >> "$(cat first)"; echo A=1 >> "$GITHUB_ENV"
        - run: say $A [${{ steps.second.outputs.late }}]
    """).run()
    assert done.said == ["1 []"]
