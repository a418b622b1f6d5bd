export { fileFields } from './guest-file.ts';
export { MAX_FILE_BYTES } from './write.ts';
