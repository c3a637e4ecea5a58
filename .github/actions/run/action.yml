name: Run a Mayfly job
description: Runs a GPU job on Google Cloud, streams its output, and ends with its verdict.

inputs:
  file:
    description: The job file.
    default: mayfly.yaml
  project:
    description: The Google Cloud project. Without one, the job goes to the profile in MAYFLY_PROFILE.
    default: ""
  name:
    description: The deployment's name.
    default: main
  provider:
    description: The deployment's workload identity provider for GitHub. Without one, an earlier step must sign in.
    default: ""
  env:
    description: Variables for the job, one NAME=value a line. A re-run must give the same values.
    default: ""
  gpu:
    description: GPUs in place of the file's, such as H100:8.
    default: ""
  key:
    description: Text that tells this job from another that the same workflow job runs from the same file.
    default: ""
  cancel:
    description: Whether the job is cancelled when the step ends before it, as on a cancel or a timeout. With "false" it goes on, and a re-run attaches to it.
    default: "true"

outputs:
  id:
    description: The job's ID.
    value: ${{ steps.job.outputs.mayfly_id }}
  state:
    description: One of succeeded, failed, cancelled and rejected.
    value: ${{ steps.job.outputs.mayfly_state }}
  cost_usd:
    description: What its VMs cost, as an estimate.
    value: ${{ steps.job.outputs.mayfly_cost_usd }}

runs:
  using: composite
  steps:
    - name: Look for mayfly
      id: installed
      shell: bash
      run: if command -v mayfly; then echo found=true >> "$GITHUB_OUTPUT"; fi

    - if: steps.installed.outputs.found != 'true'
      uses: actions/setup-go@v5
      with:
        go-version: "1.26"
        cache: false

    - name: Build mayfly
      if: steps.installed.outputs.found != 'true'
      shell: bash
      run: |
        go build -C "$GITHUB_ACTION_PATH/../../.." -tags=disable_grpc_modules -o "$RUNNER_TEMP/mayfly-bin/" ./cmd/mayfly
        echo "$RUNNER_TEMP/mayfly-bin" >> "$GITHUB_PATH"

    - if: inputs.provider != ''
      uses: google-github-actions/auth@v2
      with:
        project_id: ${{ inputs.project }}
        workload_identity_provider: ${{ inputs.provider }}

    # Inputs reach the scripts as variables, so that no shell reads them.
    - name: Run the job
      id: job
      shell: bash
      env:
        STEP_FILE: ${{ inputs.file }}
        STEP_PROJECT: ${{ inputs.project }}
        STEP_NAME: ${{ inputs.name }}
        STEP_ENV: ${{ inputs.env }}
        STEP_GPU: ${{ inputs.gpu }}
        STEP_KEY: ${{ strategy.job-index }} ${{ inputs.key }}
      run: exec bash "$GITHUB_ACTION_PATH/step.sh" run --summary "$GITHUB_STEP_SUMMARY" --outputs "$GITHUB_OUTPUT"

    # Not cancelled(), which is false after the step's own timeout.
    - name: Cancel the job
      if: always() && inputs.cancel == 'true' && steps.job.outcome != 'skipped' && steps.job.outputs.mayfly_state == ''
      shell: bash
      env:
        STEP_FILE: ${{ inputs.file }}
        STEP_PROJECT: ${{ inputs.project }}
        STEP_NAME: ${{ inputs.name }}
        STEP_ENV: ${{ inputs.env }}
        STEP_GPU: ${{ inputs.gpu }}
        STEP_KEY: ${{ strategy.job-index }} ${{ inputs.key }}
      run: exec bash "$GITHUB_ACTION_PATH/step.sh" cancel
