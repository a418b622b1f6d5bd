export { planSnapshot, takeSnapshot } from './create.ts';
