#!/usr/bin/env bash
# Runs a job on the commit that is checked out, with git and gcloud alone, and exits with its verdict.
#
#   gcloud.sh ID FILE
#
# FILE is a job in YAML, without id or workdir. Running it again with the same ID attaches to the same job.
# It needs gcloud's project set, and MAYFLY_SUBMIT_TOPIC, MAYFLY_CONTROL_BUCKET and MAYFLY_DATA_BUCKET.
set -euo pipefail

id=${1:?give an ID that stays the same when the run is repeated} file=${2:?give a job file}
if [[ ! $id =~ ^[a-z0-9][a-z0-9_-]{0,62}$ ]]; then
  echo "An ID has up to 63 lower-case letters, digits, - and _." >&2
  exit 2
fi
control=gs://$MAYFLY_CONTROL_BUCKET
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Anyone can take the name of a bucket that has been deleted, and the code goes up before the publish could fail.
project=$(gcloud projects describe "${CLOUDSDK_CORE_PROJECT:-$(gcloud config get project)}" --format='value(projectNumber)')
if [[ $(gcloud storage buckets describe "gs://$MAYFLY_DATA_BUCKET" --raw --format='value(projectNumber)') != "$project" ]]; then
  echo "gs://$MAYFLY_DATA_BUCKET is not known to belong to gcloud's project." >&2
  exit 3
fi

# git archive packs this folder. Named by its content, a repeated run is the same job.
code=gs://$MAYFLY_DATA_BUCKET/workdirs/git-$(git rev-parse HEAD:./).tar.gz
git archive --format=tar.gz --output="$scratch/code.tar.gz" HEAD
gcloud storage cp --no-clobber "$scratch/code.tar.gz" "$code"

# shellcheck disable=SC2329 # The trap calls it.
cancel() {
  gcloud pubsub topics publish "$MAYFLY_SUBMIT_TOPIC" --attribute=action=cancel --message="{\"id\": \"$id\"}"
  exit 4
}
trap cancel INT TERM
job=$(cat "$file" && printf '\nid: "%s"\nworkdir: %s\n' "$id" "$code")
message=$(gcloud pubsub topics publish "$MAYFLY_SUBMIT_TOPIC" --message="$job" --format='value(messageIds)')

# fetch fails if the object is not there yet. Any other trouble is shown, and ends the wait if it lasts.
troubles=0
fetch() {
  if gcloud storage cat "$control/$1" >"$scratch/$2" 2>"$scratch/error"; then return 0; fi
  if grep -qE 'matched no objects|not found: 404' "$scratch/error"; then
    troubles=0
  elif cat "$scratch/error" >&2 && ((++troubles > 20)); then
    exit 3
  fi
  return 1
}
# A job whose ID cannot be read is filed under its message's.
refused() { fetch "rejections/$id/$message.json" rejection || fetch "rejections/m-$message/$message.json" rejection; }

until fetch "results/$id.json" result; do
  if refused; then break; fi
  sleep "${POLL_SECONDS:-10}" &
  wait $!
done
trap - INT TERM
# The result may be that of another job which had the ID first.
if [ -s "$scratch/rejection" ] || refused; then
  cat "$scratch/rejection" >&2
  exit 2
fi

gcloud storage cat "gs://$MAYFLY_DATA_BUCKET/logs/$id/**" 2>/dev/null || true # A job may have printed nothing.
cat "$scratch/result" >&2
# Mayfly writes a result on one line, with its fields in a fixed order. With jq at hand, use that.
verdict=$(grep -oE '"state":"[a-z]+","reason":(null|"[a-z_]+"),"message"' "$scratch/result" | head -n 1)
case $verdict in
  *'"succeeded"'*) exit 0 ;;
  *'"cancelled"'*) exit 4 ;;
  *no_capacity* | *quota* | *preemptions* | *infrastructure*) exit 3 ;;
  *) exit 1 ;;
esac
