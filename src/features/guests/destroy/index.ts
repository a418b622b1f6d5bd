export { destroyOne, destroyRequest, remove } from './destroy.ts';
