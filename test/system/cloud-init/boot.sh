#!/bin/sh
# One boot of the throwaway system: the first process of new namespaces, in its root folder. The arguments are the MAC
# addresses of its NICs, which lead nowhere.
set -e
[ "$$" = 1 ] && [ -f throwaway-system ]
mount --bind /usr usr
mount -o remount,bind,ro usr
mount --bind local usr/local
mount -t proc proc proc
mount -o remount,bind,ro proc
mount -t sysfs -o ro sys sys
mount -t tmpfs run run
for device in null zero urandom; do mount --bind /dev/$device dev/$device; done
hostname -F etc/hostname
ip link set lo up
slot=18
for mac; do
  ip link add "ens$slot" address "$mac" type veth peer name "veth$slot"
  ip link set "veth$slot" up
  slot=$((slot + 1))
done

# Only root has an id in the namespace, so fakeroot keeps the owners of other users' files.
export FAKEROOTDONTTRYCHOWN=1
PATH=/usr/local/sbin:$PATH:/sbin exec chroot . fakeroot-sysv /bin/sh -c '
  sh /opt/packages/usr/lib/cloud-init/ds-identify
  cloud-init init --local
  mkdir -p /run/network
  ifup -a
  cloud-init init
  cloud-init modules --mode config
  cloud-init modules --mode final
  { cloud-init status --long; hostname; ip -br address; ip route; ip -6 route; find /home -name authorized_keys -printf "%u %p\n"; } >/report'
