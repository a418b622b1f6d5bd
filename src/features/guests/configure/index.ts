export { applyEdit, configureWork, planSteps } from './configure.ts';
export { type Edit, keysOf, requestFor, wordsFor } from './edits.ts';
export { planSettings, type Subject, shown, targetBytes, warnOfIgnoredSettings } from './plan.ts';
export { PRIVILEGES as CONFIGURE_PRIVILEGES } from './privileges.ts';
export { readSettings } from './settings.ts';
