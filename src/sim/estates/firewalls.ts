import type { Cluster } from '../model/cluster.ts';
import { setFirewall } from '../model/firewall.ts';

/** Also switches the firewall on for the guest's first NIC, as the web interface does for a new one. */
function filter(cluster: Cluster, vmid: number, text: string): void {
  const guest = cluster.guestById(vmid);
  const nic = String(guest.config.net0);
  if (!nic.includes('firewall=')) guest.config.net0 = nic.replace(/bridge=\w+/, '$&,firewall=1');
  setFirewall(guest, text);
}

/** Its owner switched the cluster's firewall off to find a fault, and never on again. */
export function addHomelabFirewalls(cluster: Cluster): void {
  setFirewall(
    cluster,
    `[OPTIONS]
    enable: 0
    [ALIASES]
    LAN 192.0.2.0/24
    [RULES]
    IN ACCEPT -p tcp -dport 8006 -log nolog # von unterwegs
    IN SSH(ACCEPT) -source lan
    |IN Ping(ACCEPT)`,
  );
  filter(
    cluster,
    110,
    `[OPTIONS]
    enable: 1
    [RULES]
    IN Web(ACCEPT)
    IN SSH(ACCEPT) -source laptop # the alias went with the laptop
    IN ACCEPT -p tcp -dport 443`,
  );
  setFirewall(cluster.guestById(101), '[RULES]\nIN DNS(ACCEPT) -source dc/lan');
  cluster.guestById(110).listeners.push('tcp 0.0.0.0:80', 'tcp [::]:443', 'tcp 127.0.0.1:3306');
}

/** In force, and edited by several teams over the years. */
export function addEnterpriseFirewalls(cluster: Cluster): void {
  setFirewall(
    cluster,
    `[OPTIONS]
    enable: 1
    [ALIASES]
    monitoring 192.0.2.250
    VPN 10.8.0.0/24 # staff
    [IPSET management]
    dc/vpn
    [IPSET admins] # may log in to guests
    10.8.0.0/24
    !10.8.0.200 # the contractors' jump host
    [IPSET web]
    203.0.113.21
    203.0.113.22
    [IPSET blacklist]
    198.18.0.0/15
    [RULES]
    IN Ceph(ACCEPT) -source 192.0.2.0/24
    IN ACCEPT -source monitoring -p tcp -dport 9100
    IN Ping(ACCEPT)
    |IN ACCEPT -p tcp -dport 8006 # for the audit, remove afterwards
    [group base] # every production guest
    IN SSH(ACCEPT) -source +dc/admins
    IN ACCEPT -source dc/monitoring -p tcp -dport 9100
    IN Ping(ACCEPT)
    [group web]
    IN Web(ACCEPT)`,
  );
  setFirewall(cluster.node('yew'), '[OPTIONS]\nenable: 0');
  const web = '[OPTIONS]\nenable: 1\n[RULES]\nGROUP base\nGROUP web\nOUT SMTP(REJECT) # mail goes through the relay';
  filter(cluster, 201, web);
  filter(cluster, 202, `${web}\nIN ACCEPT -source dc/old-office -p tcp -dport 8080`);
  filter(
    cluster,
    210,
    `[OPTIONS]
    enable: 1
    [RULES]
    GROUP base
    IN PostgreSQL(ACCEPT) -source +dc/web
    IN DROP -p tcp -dport 5432 -log info
    IN ACCEPT -source 10.0.30.0/24 -p tcp -dport 5432 # reports from the ERP`,
  );
  filter(cluster, 301, '[OPTIONS]\nenable: 1\n[RULES]\nGROUP base\nIN DNS(ACCEPT)\nGROUP legacy');
  // Its NIC has no firewall=1, so these rules do nothing.
  setFirewall(cluster.guestById(220), '[OPTIONS]\nenable: 1\n[RULES]\nIN RDP(ACCEPT) -source dc/vpn');

  const leases = { 201: '203.0.113.21', 202: '203.0.113.22', 220: '10.0.30.20' };
  for (const [vmid, lease] of Object.entries(leases)) cluster.guestById(Number(vmid)).lease = lease;
  for (const vmid of [201, 202]) cluster.guestById(vmid).listeners.push('tcp [::]:80', 'tcp [::]:443');
  cluster.guestById(210).listeners.push('tcp 0.0.0.0:5432', 'tcp 127.0.0.1:6432');
}
