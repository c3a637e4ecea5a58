# shellcheck shell=bash
# Reads from the metadata server.

metadata() {
  curl --fail --silent --show-error --noproxy '*' --max-time 10 --header 'Metadata-Flavor: Google' \
    "http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/instance/$1"
}

access_token() {
  local reply
  reply=$(metadata service-accounts/default/token) || return
  python3 -c 'import json, sys; print(json.load(sys.stdin)["access_token"])' <<<"$reply"
}

# read_needs prints the number of GPUs, and the gigabytes of disk and of shared memory, that the assignment asks for.
read_needs() {
  local assignment
  assignment=$(metadata attributes/mayfly-assignment) || return
  python3 -c '
import json, sys
assignment = json.load(sys.stdin.buffer)
sizes = (int(assignment["job"].get(key, "0GB").removesuffix("GB")) for key in ("disk", "shm_size"))
print(int(assignment["gpus"]), *sizes)' <<<"$assignment"
}
