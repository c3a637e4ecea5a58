#!/bin/bash
# Installs what jobs and the boot script expect to find.
set -euo pipefail

apt-get update
apt-get install --yes --no-install-recommends \
  build-essential ca-certificates curl e2fsprogs git mdadm nvme-cli python3-dev python3-venv

# Ubuntu's own Python refuses `pip install`, so jobs get this one first on their PATH.
python3 -m venv /opt/python
