#!/usr/bin/env bash
# Unpacks Debian's cloud-init and ifupdown into .cache/cloud-init. Installed, they would configure this machine at its
# next boot. Does nothing if they are there; delete the folder to refresh it.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../../.." && pwd)/.cache/cloud-init"
[ ! -d "$cache" ] || exit 0

mkdir -p "${cache%/*}"
work=$(mktemp -d "$cache.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq cloud-init ifupdown
for package in *.deb; do dpkg-deb -x "$package" unpacked; done
mv unpacked "$cache"
