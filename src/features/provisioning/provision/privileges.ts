import type { Privileges } from '../../../toolkit/privileges.ts';
import { AGENT_EXEC_PRIVILEGES } from '../../commands/agent-exec/index.ts';
import { CONFIGURE_PRIVILEGES } from '../../guests/configure/index.ts';
import { DESTROY_PRIVILEGES } from '../../guests/destroy/index.ts';
import { POWER_PRIVILEGES } from '../../guests/power/index.ts';
import { CLONE_PRIVILEGES } from '../clone/index.ts';
import { CREATE_PRIVILEGES } from '../create-guest/index.ts';
import { USER_DATA_NEEDS } from './user-data/privileges.ts';

export const PRIVILEGES = {
  main: { ...CLONE_PRIVILEGES.main, guest: [...CLONE_PRIVILEGES.main.guest, ...POWER_PRIVILEGES.main.guest] },
  /** Asks cloud-init whether it has finished, and runs `run`. */
  commands: AGENT_EXEC_PRIVILEGES.main,
  placement: CREATE_PRIVILEGES.placement,
  cores: CONFIGURE_PRIVILEGES.cpu,
  memory: CONFIGURE_PRIVILEGES.memory,
  network: CONFIGURE_PRIVILEGES.network,
  disk: CONFIGURE_PRIVILEGES.disks,
  cloudInit: CONFIGURE_PRIVILEGES.cloudInit,
  userData: USER_DATA_NEEDS,
  cidata: DESTROY_PRIVILEGES.cidata,
  mappings: CLONE_PRIVILEGES.mappings,
  devices: { ...CREATE_PRIVILEGES.devices, guest: ['VM.Config.HWType'] },
  fromImage: {
    ...CREATE_PRIVILEGES.main,
    instead: true,
    guest: [
      ...CREATE_PRIVILEGES.main.guest,
      ...CREATE_PRIVILEGES.vm.guest,
      ...CREATE_PRIVILEGES.cdrom.guest,
      ...CREATE_PRIVILEGES.start.guest,
    ],
  },
} as const satisfies Privileges;
