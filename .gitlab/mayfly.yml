# Extend .mayfly to run a GPU job on Google Cloud. docs/ci.md explains the variables.
.mayfly:
  image: golang:1.26
  # GitLab skips after_script when this runs out, so the script's own limit is shorter. Change the two together.
  timeout: 3h
  id_tokens:
    MAYFLY_ID_TOKEN:
      aud: https://iam.googleapis.com/$MAYFLY_PROVIDER
  variables:
    RUNNER_SCRIPT_TIMEOUT: 165m
    RUNNER_AFTER_SCRIPT_TIMEOUT: 10m
    MAYFLY_FILE: mayfly.yaml
    MAYFLY_NAME: main
    MAYFLY_CANCEL: "true"
  script:
    # What is written here lies beside the checkout, or it would be uploaded with the job.
    - &prepare |
      scratch=$CI_PROJECT_DIR.tmp/mayfly
      mkdir -p "$scratch"
      export PATH="$PATH:$scratch/bin"
      if ! command -v mayfly; then
        rm -rf "$scratch/source"
        git clone --quiet --depth 1 ${MAYFLY_REF:+--branch "$MAYFLY_REF"} "${MAYFLY_SOURCE:?set it to the git URL of Mayfly, or use an image that has mayfly}" "$scratch/source"
        go build -C "$scratch/source" -o "$scratch/bin/" ./cmd/mayfly
      fi
      if [ -n "${MAYFLY_PROVIDER:-}" ]; then
        if [ "${CI_JOB_TIMEOUT:-0}" -gt 86400 ]; then
          echo "Google takes GitLab's token for 24 hours, after which this step could neither follow nor cancel its job. Set its timeout to 24h or less."
          exit 2
        fi
        export GOOGLE_APPLICATION_CREDENTIALS="$scratch/google.json"
        (umask 077 && printf %s "$MAYFLY_ID_TOKEN" > "$scratch/token")
        cat > "$GOOGLE_APPLICATION_CREDENTIALS" <<EOF
      {
        "type": "external_account",
        "audience": "//iam.googleapis.com/$MAYFLY_PROVIDER",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": "$scratch/token"}
      }
      EOF
      fi
      if [ -n "${MAYFLY_PROJECT:-}" ]; then
        export MAYFLY_HOME="$scratch/home"
        mayfly connect --project "$MAYFLY_PROJECT" --name "$MAYFLY_NAME"
        export MAYFLY_PROFILE="$MAYFLY_NAME"
      fi
    # Those of an earlier job would be uploaded too, and make a re-run look like another job.
    - rm -f mayfly.md mayfly.env
    - mayfly ci run --summary mayfly.md --outputs mayfly.env "$MAYFLY_FILE"
  after_script:
    # It runs in a new shell, also after a cancel or the script's timeout. If the job has ended, the cancel leaves it as it is.
    - if [ "$CI_JOB_STATUS" = success ] || [ "$MAYFLY_CANCEL" != true ] || [ -e mayfly.env ]; then exit 0; fi
    - *prepare
    - mayfly ci cancel "$MAYFLY_FILE"
  artifacts:
    when: always
    expose_as: Mayfly summary
    paths: [mayfly.md]
    reports:
      dotenv: mayfly.env
