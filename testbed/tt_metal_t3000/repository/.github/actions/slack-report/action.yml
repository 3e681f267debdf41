name: A stand-in for tt-metal's report of a failure
description: It tells the owner, but only of a failure on main.

inputs:
  slack_webhook_url: { required: true, description: Where to post }
  owner: { required: true, description: Whom to tell }

runs:
  using: composite
  steps:
    - name: Print the secret, which must come out masked
      shell: bash
      run: echo "The hook is $HOOK"
      env:
        HOOK: ${{ inputs.slack_webhook_url }}
    - if: github.ref == 'refs/heads/main'
      uses: slackapi/slack-github-action@v1.26.0
      with:
        payload: '{"text": "${{ github.workflow }} failed at ${{ github.sha }}", "owner": "${{ inputs.owner }}"}'
      env:
        SLACK_WEBHOOK_URL: ${{ inputs.slack_webhook_url }}
