export { destroyRequest, removalWasSent, remove } from './destroy.ts';
