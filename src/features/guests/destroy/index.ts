export {
  type CidataIso,
  cidataDeletion,
  cidataIso,
  cidataNameFor,
  deleteCidata,
  describeStaying,
  isStored,
  whyUndeletable,
} from './cidata.ts';
export { destroyRequest, removalWasSent, remove } from './destroy.ts';
export { PRIVILEGES as DESTROY_PRIVILEGES } from './privileges.ts';
