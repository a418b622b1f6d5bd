import type { Privileges } from '../../../toolkit/privileges.ts';

/** A reverse step needs what the main use of the tool that reverts it does. */
export const PRIVILEGES = { main: {} } as const satisfies Privileges;
