#!/bin/bash
# install-debian.sh ARCHIVE writes a Debian system to a tar file. No other step of the VM tests downloads anything.
set -euo pipefail
images=$(dirname "$0")/../../../images

# Trixie's systemd, kernel and Docker are the nearest to those of the real image.
# These packages stand for what Ubuntu's cloud image has before Packer starts.
cloud_image=linux-image-cloud-amd64,systemd-sysv,systemd-resolved,udev,dbus,kmod,apparmor,procps,cloud-init
updaters="unattended-upgrades needrestart"

# The provisioning that downloads runs here, as the guest has no network. Debian's Docker stands in for Docker's own.
# The initial RAM disk has one driver, as unpacking more takes long under emulation.
# shellcheck disable=SC2016 # mmdebstrap gives each hook the system's folder as $1.
mmdebstrap --mode=root --variant=apt --architectures=amd64 --format=tar --include="$cloud_image" \
  --aptopt='Acquire::Retries "5"' --dpkgopt=force-unsafe-io \
  --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
  --essential-hook='echo MODULES=list >"$1/etc/initramfs-tools/conf.d/few-modules"' \
  --customize-hook='echo virtio_blk >>"$1/etc/initramfs-tools/modules"' \
  --customize-hook="upload '$images/provision/tools.sh' /tmp/tools.sh" \
  --customize-hook='chroot "$1" bash /tmp/tools.sh' \
  --customize-hook='chroot "$1" apt-get install --yes --no-install-recommends docker.io docker-cli '"$updaters" \
  trixie "$1"
