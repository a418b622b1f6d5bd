export { planSnapshot, takeSnapshot } from './create.ts';
export { PRIVILEGES as SNAPSHOT_PRIVILEGES } from './privileges.ts';
