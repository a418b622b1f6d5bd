export { powerOne, powerStep } from './power.ts';
