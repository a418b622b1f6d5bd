// What needs the YAML library. It is imported only for a call that has user data.
export { buildCidata } from './files.ts';
export { checkMerge } from './merge.ts';
export { parseUserData } from './parse.ts';
