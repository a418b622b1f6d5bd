export { applyEdit, configureOne, configureWork, planSteps } from './configure.ts';
export { type Edit, keysOf, requestFor, wordsFor } from './edits.ts';
export { configAfter, planSettings, type Subject, shown, targetBytes } from './plan.ts';
export { PRIVILEGES as CONFIGURE_PRIVILEGES } from './privileges.ts';
export { readSettings } from './settings.ts';
export { warnOfIgnoredSettings } from './warnings.ts';
