import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  /** Settings such as the name, tags and description. */
  main: { level: 'provision', guest: ['VM.Config.Options', 'VM.Audit'] },
  cpu: { level: 'provision', guest: ['VM.Config.CPU'] },
  memory: { level: 'provision', guest: ['VM.Config.Memory'] },
  network: { level: 'provision', guest: ['VM.Config.Network'], bridge: ['SDN.Use'] },
  hardware: { level: 'provision', guest: ['VM.Config.HWType'] },
  cdrom: { level: 'provision', guest: ['VM.Config.CDROM'] },
  cloudInit: { level: 'provision', guest: ['VM.Config.Cloudinit'] },
  disks: { level: 'provision', guest: ['VM.Config.Disk'], storage: ['Datastore.AllocateSpace'] },
  template: { level: 'provision', guest: ['VM.Allocate'] },
  pool: { level: 'admin', guest: ['VM.Allocate'], pool: ['Pool.Allocate', 'Pool.Audit'] },
  ha: { level: 'admin', cluster: ['Sys.Console', 'Sys.Audit'] },
} as const satisfies Privileges;
