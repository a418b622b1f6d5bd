export { destroyRequest, removalWasSent, remove } from './destroy.ts';
export { PRIVILEGES as DESTROY_PRIVILEGES } from './privileges.ts';
