# shellcheck shell=sh
echo "from the first job" >"$MAYFLY_OUTPUT_DIR/note"

[ -z "$OWN_VM" ] || GCE_METADATA_HOST=${GCE_METADATA_HOST:-metadata.google.internal}
fact maintenance-event "$(curl --fail --silent --show-error --noproxy '*' --max-time 10 --header 'Metadata-Flavor: Google' \
  "http://${GCE_METADATA_HOST:?}/computeMetadata/v1/instance/maintenance-event" 2>&1)"
