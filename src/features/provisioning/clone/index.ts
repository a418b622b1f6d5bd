export { beginClone, cloneWork, finishClone, planClone } from './clone.ts';
export { PRIVILEGES as CLONE_PRIVILEGES } from './privileges.ts';
