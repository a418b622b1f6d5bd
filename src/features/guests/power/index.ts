export { powerStep } from './power.ts';
export { PRIVILEGES as POWER_PRIVILEGES } from './privileges.ts';
