export { planSnapshot, takeSnapshot } from './create.ts';
export { snapshotOne } from './snapshot.ts';
