#!/bin/bash
# Installs Docker, with GPUs for its containers.
set -euo pipefail

add_repository() {
  local name=$1 key=$2 source=$3
  curl --fail --silent --show-error --location --retry 5 --output "/usr/share/keyrings/$name.asc" "$key"
  echo "deb [signed-by=/usr/share/keyrings/$name.asc] $source" >"/etc/apt/sources.list.d/$name.list"
}

add_repository docker https://download.docker.com/linux/ubuntu/gpg \
  "https://download.docker.com/linux/ubuntu noble stable"
add_repository nvidia-container-toolkit https://nvidia.github.io/libnvidia-container/gpgkey \
  "https://nvidia.github.io/libnvidia-container/stable/deb/amd64 /"
apt-get update

apt-get install --yes --no-install-recommends \
  {docker-ce,docker-ce-cli}"=$DOCKER_VERSION" "containerd.io=$CONTAINERD_VERSION" \
  {nvidia-container-toolkit,nvidia-container-toolkit-base,libnvidia-container-tools,libnvidia-container1}"=$CONTAINER_TOOLKIT_VERSION"
apt-mark hold docker-ce docker-ce-cli containerd.io nvidia-container-toolkit
nvidia-ctk runtime configure --runtime docker
