#!/bin/bash
# Prepares the VM and becomes the agent. It installs nothing. However it ends, its unit powers the VM off.
set -euo pipefail

# Tests move every path, and shorten the waits.
root=${MAYFLY_BOOT_ROOT:-}
network_patience=${MAYFLY_BOOT_PATIENCE:-480} # The metadata server can take seven minutes to answer.
cuda_patience=${MAYFLY_BOOT_PATIENCE:-120}
scratch=$root/mnt/mayfly

here=$(dirname "${BASH_SOURCE[0]}")
source "$here/steps.sh"
source "$here/metadata.sh"
source "$here/agent.sh"
source "$here/disks.sh"
source "$here/gpus.sh"
source "$here/docker.sh"

needs=$(retry "$network_patience" read_needs) || die "cannot read the assignment"
read -r gpus disk_gb shm_gb <<<"$needs"

agent=$root/var/lib/mayfly/mayfly-agent
fetch_agent "$agent" "$network_patience"

# A broken VM still gets its agent, whose report keeps the blame from the job.
if prepare_scratch "$root" "$scratch" "$disk_gb" &&
  size_shared_memory "$root" "$shm_gb" &&
  check_gpus "$root" "$gpus" "$cuda_patience" &&
  start_docker "$root/var/lib/mayfly/prepulled" "$scratch/docker"; then
  log "the VM is ready"
else
  export MAYFLY_AGENT_FAULT=$fault
  log "the VM is broken: $fault"
fi
MAYFLY_AGENT_DISK=$scratch exec "$agent"
