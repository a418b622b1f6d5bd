import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';
import { CONFIGURE_PRIVILEGES } from '../../guests/configure/index.ts';
import { POWER_PRIVILEGES } from '../../guests/power/index.ts';

export const PRIVILEGES = {
  main: {
    level: 'provision',
    guest: ['VM.Allocate', 'VM.Audit', 'VM.Config.CPU', 'VM.Config.Memory', 'VM.Config.Disk', 'VM.Config.Network'],
    storage: ['Datastore.AllocateSpace'],
    bridge: ['SDN.Use'],
  },
  vm: { level: 'provision', guest: ['VM.Config.HWType', 'VM.Config.Options'] },
  /** A container's tags, description and the like. */
  options: CONFIGURE_PRIVILEGES.main,
  /** An ISO, or the cloud-init drive. */
  cdrom: { level: 'provision', guest: ['VM.Config.CDROM'] },
  /** Without these, a warning says that free memory and HA maintenance mode were not checked. */
  placement: { ...TO_SEE.nodes, ...TO_SEE.cluster },
  /** On an ESXi storage, whose disks belong to no guest. */
  esxi: { level: 'admin', storage: ['Datastore.Allocate'] },
  /** The guard counts a device of the node as `admin`, so a lower level gets this only for a mapping, by hand. */
  devices: { level: 'admin', mapping: ['Mapping.Use'] },
  start: POWER_PRIVILEGES.main,
  /** Presses the key that a Windows installer waits for. Without it, a warning says how to do that by hand. */
  bootPrompt: { level: 'operate', guest: ['VM.Console'] },
} as const satisfies Privileges;
