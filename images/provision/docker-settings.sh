#!/bin/bash
# Sets Docker up, with the VM's account for Google's registries. This comes before Docker is installed:
# installing starts the daemon, and its first start fixes how it stores images.
set -euo pipefail

install -D --mode 644 "$UPLOADS/files/daemon.json" /etc/docker/daemon.json
install --mode 755 "$UPLOADS/files/docker-credential-mayfly" /usr/local/bin/
install -D --mode 600 "$UPLOADS/files/docker-client.json" /root/.docker/config.json
