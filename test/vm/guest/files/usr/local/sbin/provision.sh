#!/bin/bash
# Runs the scripts that Packer's template names, in its order, but for those that download.
set -euo pipefail

mapfile -t scripts < <(grep --only-matching 'provision/[a-z-]*\.sh' "$UPLOADS/mayfly.pkr.hcl")
for script in "${scripts[@]}"; do
  case ${script#*/} in
  # install-debian.sh has run the first. Debian does not have what the others install.
  tools.sh | uv.sh | nvidia.sh | gcsfuse.sh) ;;
  # Debian's Docker is there already. Installing Docker's own would enable it.
  docker.sh) systemctl --no-reload enable docker.service docker.socket ;;
  *)
    echo "running $script"
    bash "$UPLOADS/$script"
    ;;
  esac
done
echo "provisioning succeeded"
