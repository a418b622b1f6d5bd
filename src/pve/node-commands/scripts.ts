/** The bash scripts of the fixed commands, apart from the upgrade. Values reach them only as arguments. */

export const HA_MAINTENANCE = 'exec ha-manager crm-command node-maintenance "$1" "$2"';

export const NOOUT = 'exec ceph osd "$1" noout';

export const UPGRADE_CHECKLIST = 'ANSI_COLORS_DISABLED=1 exec pve8to9';

/** Prints the settings of each guest of the node `$1`, and its snapshots' volumes. Notes and passwords stay there. */
export const READ_CONFIGS = String.raw`cd "/etc/pve/nodes/$1" || exit
shopt -s nullglob
for file in qemu-server/*.conf lxc/*.conf; do
  echo "guest $file"
  sed -nE '/^\[/,$ {
    s/^\[(.*)\].*/section \1/p
    s/^((ide|sata|scsi|virtio|efidisk|tpmstate|mp)[0-9]+|rootfs|vmstate):/volume &/p
    d
  }
  /^(cipassword|description):/d; s/^[a-z]/setting &/p' "$file" || exit
  echo
done`;

/** Lists the snapshots that replication has left on this node. */
export const READ_REPLICAS = `set -o pipefail
zfs list -H -t snapshot -o name | sed -n '/@__replicate_/s/^/snapshot /p'`;

/** Moves `$3` from the folder of the node `$1` to that of `$2`. Without quorum, /etc/pve refuses the move. */
export const MOVE_CONFIG = String.raw`from=/etc/pve/nodes/$1/$3 to=/etc/pve/nodes/$2/$3
if [ ! -e "$from" ]; then [ -e "$to" ] && echo "state moved" || echo "state missing"; exit; fi
members=$(cat /etc/pve/.members) || exit
if grep -F "\"$1\":" <<<"$members" | grep -q '"online": *1'; then echo "state online"; exit; fi
[ -e "$to" ] || mv -n -T -- "$from" "$to" || exit
[ -e "$from" ] && echo "state taken" || echo "state moved"`;

/**
 * A firewall may drop pings and connections, but not the neighbour discovery that they cause. An old entry takes the
 * kernel five seconds to confirm, so the table is read last.
 */
export const PROBE = `probe() {
  local said port code
  said=$(ping -n -c 2 -w 3 -- "$1" 2>&1)
  code=$?
  [[ $said != *'bytes from'* ]] || { echo "answers $1 a ping"; return; }
  for port in 22 8006; do
    case $(timeout 2 bash -c 'exec 3<>"/dev/tcp/$1/$2" && echo open' - "$1" $port 2>&1) in
      open | *'Connection refused'*) echo "answers $1 port $port"; return ;;
    esac
  done
  if ip neigh show to "$1" 2>/dev/null | grep -q REACHABLE; then echo "answers $1 ARP"
  elif [ $code = 1 ]; then echo "silent $1"
  else echo "unknown $1 \${said##*$'\\n'}"
  fi
}
for address; do probe "$address" & done
wait`;
