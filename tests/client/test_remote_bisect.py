from histories import plant

WORKFLOW = """
on: push
concurrency: {group: 'ci-${{ github.ref }}', cancel-in-progress: true}
jobs:
  main:
    runs-on: card
    steps:
      - uses: actions/checkout@v4
      - run: test $(cat number) != 1
      - run: echo "::metric name=size::$((100 + 10 * ($(cat number) >= 3)))"; sh test.sh
"""


def lit(number):
    word = "FAIL" if number >= 3 else "PASS"
    lines = "-- Testing: 1 tests, 1 workers --", f"{word}: S :: a.c (1 of 1)", "", "Total Discovered Tests: 1"
    return {"test.sh": "".join(f"echo '{line}'\n" for line in lines) + f"test {word} = PASS"}


def test_commits_that_were_never_pushed_are_bisected_on_the_servers_device(laptop):
    laptop.workflow(WORKFLOW).add()
    commits = plant(laptop.root, laptop.env, 5, lit)

    def bisect(*flags):
        return laptop.bringup("bisect", "main", "--good=HEAD~4", "--bad=HEAD", "--json", *flags)

    found = bisect().json
    assert found["commit"] == commits[3]
    run = laptop.bringup("show", found["runs"][0]["id"], "--json").json
    assert (run["origin"], run["jobs"][0]["devices"][0]["id"]) == ("upload", "npu0")
    again = bisect("--test=a.c").json
    assert (again["commit"], all(run["stored"] for run in again["runs"])) == (commits[3], True)
    assert bisect("--metric=size", "--good=HEAD~2", "--bad=HEAD~").json["after"] == 110

    laptop.workflow(WORKFLOW.replace("${{ github.ref }}", "all"))
    assert "not one that is new or edited" in bisect().stderr
    laptop.commit({})
    assert "would share this concurrency group" in bisect().stderr
