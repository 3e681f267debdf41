name: A stand-in for Slack's action
description: For runs that have no mirror of the real one.

inputs:
  payload: { description: The JSON to post }

runs:
  using: composite
  steps:
    - shell: bash
      run: curl --fail --silent --show-error --json "$PAYLOAD" --config - <<<"url = $SLACK_WEBHOOK_URL"
      env:
        PAYLOAD: ${{ inputs.payload }}
