// What needs the YAML and crypt libraries. It is imported only for a call that has user data.
export { buildCidata } from './files.ts';
export { checkMerge } from './merge.ts';
export { parseUserData } from './parse.ts';
