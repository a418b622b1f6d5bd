export { PRIVILEGES as RECOVER_PRIVILEGES } from './privileges.ts';
export { recover } from './recover.ts';
export { recoveredFields } from './work.ts';
