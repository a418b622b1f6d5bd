export { powerStep } from './power.ts';
