export { isStillSending } from './upload.ts';
