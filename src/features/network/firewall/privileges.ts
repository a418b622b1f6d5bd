import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  /** A guest's firewall. */
  main: { level: 'provision', guest: ['VM.Config.Network', 'VM.Audit'] },
  /** What the cluster and the guest's node add to its verdict. */
  checks: { level: 'read', cluster: ['Sys.Audit'] },
  /** Proxmox checks the bridge of each NIC that gets `firewall=1`. */
  nics: { level: 'provision', bridge: ['SDN.Use'] },
  node: { level: 'admin', instead: true, node: ['Sys.Modify', 'Sys.Audit'], cluster: ['Sys.Audit'] },
  cluster: { level: 'admin', instead: true, cluster: ['Sys.Modify', 'Sys.Audit'], node: ['Sys.Audit'] },
} as const satisfies Privileges;
