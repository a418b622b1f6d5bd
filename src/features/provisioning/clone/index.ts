export { beginClone, cloneWork, finishClone, planClone } from './clone.ts';
