on: [issue_comment, pull_request_target, push]
env:
  TITLE: ${{ github.event.issue.title }}
jobs:
  greet:
    runs-on: ubuntu-latest
    steps:
      - run: |
          echo "${{ github.event.comment.body }}"
          git switch ${{ github.head_ref || github.ref_name }}
          echo "${{ join(github.event.commits.*.message) }} ${{ github.event.commits[0].author['name'] }}"
          echo '${{ toJSON(github.event.issue) }}'
          echo "${{ env.TITLE }}"
      - uses: actions/github-script@v7
        with:
          script: console.log("${{ format('PR {0}', github.event.pull_request.title) }}")
      # These are right.
      - name: ${{ github.event.issue.title }}
        env:
          BODY: ${{ github.event.comment.body }}
          TITLE: harmless
        run: |
          echo "$BODY" ${{ env.TITLE }} ${{ github.event.issue.number }} ${{ github.event.pull_request.head.sha }}
          echo ${{ contains(github.event.comment.body, '/run') }} ${{ github.head_ref && 'pr' || 'push' }}
          echo ${{ github.event.discussion.title }}
