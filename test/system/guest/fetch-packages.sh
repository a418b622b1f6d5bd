#!/usr/bin/env bash
# Puts the test guest's kernel and agent in .cache/guest. Debian's packages are unpacked, not installed,
# so that no service starts on this machine. Does nothing if they are there; delete the folder to refresh it.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../../.." && pwd)/.cache/guest"
[ ! -d "$cache" ] || exit 0

kernel_package() { apt-cache depends linux-image-cloud-amd64 2>/dev/null | awk '$1 == "Depends:" { print $2; exit }'; }
[ -n "$(kernel_package)" ] || apt-get update -qq

mkdir -p "${cache%/*}"
work=$(mktemp -d "$cache.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq "$(kernel_package)" qemu-guest-agent
for package in *.deb; do dpkg-deb -x "$package" unpacked; done

mkdir -p ready/modules
cp unpacked/boot/vmlinuz-* ready/vmlinuz
cp unpacked/usr/sbin/qemu-ga ready/
find unpacked -name 'virtio*.ko*' -exec cp {} ready/modules/ \;
# Last, so that an interrupted run leaves no cache.
mv ready "$cache"
