#!/bin/bash
# make-disk.sh ARCHIVE FOLDER makes what QEMU boots from an archive of install-debian.sh: FOLDER/disk, vmlinuz and initrd.img.
# The disk is like a build VM's once Packer has uploaded its files. FOLDER/registry.pem and .key are for the test's registries.
set -euo pipefail
archive=$1 folder=$2 here=$(dirname "$0")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

tar --extract --numeric-owner --xattrs --xattrs-include='*' --file "$archive" --directory "$root"
cp -r "$here/files/." "$root"
cp -r "$here/../../../images" "$root/var/tmp/mayfly"
cp "$root"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$root"/boot/initrd.img-* "$folder/initrd.img"

names=$(awk '$1 == "10.0.2.2" { for (i = 2; i <= NF; i++) printf "DNS:%s,", $i }' "$root/etc/hosts")
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -subj /CN=registry \
  -addext "subjectAltName=${names%,}" -out "$folder/registry.pem" -keyout "$folder/registry.key" 2>/dev/null
cp "$folder/registry.pem" "$root/etc/ssl/certs/"

ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
systemctl() { chroot "$root" systemctl --quiet "$@"; }
systemctl enable systemd-networkd
# On the real image Docker first starts after docker-settings.sh.
systemctl disable docker.service docker.socket
# Ubuntu keeps /tmp on the disk. A login prompt would hang the console up under those who log to it.
systemctl mask tmp.mount serial-getty@ttyS0.service getty-static.service getty@tty1.service
# No test needs these, and under emulation each costs seconds. Docker loads its AppArmor profile itself.
systemctl mask apparmor.service modprobe@.service nvmf-autoconnect.service systemd-binfmt.service e2scrub_reap.service \
  ldconfig.service systemd-{hwdb-update,journal-catalog-update,journal-flush,sysusers}.service \
  dev-hugepages.mount sys-kernel-{config,debug,tracing}.mount
rm "$root"/etc/init.d/docker
# The one that stays reads systemd.wants from the kernel's arguments.
find "$root"/usr/lib/systemd/system-generators -mindepth 1 ! -name systemd-debug-generator -delete

mkfs.ext4 -q -d "$root" "$folder/disk" 3G
