import type * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { identity } from '../../../guard/guest-facts.ts';
import { type Slot, slot } from '../../../jobs/slot.ts';
import { finding } from './readiness.ts';
import type { Step } from './work.ts';

export interface StepSlot<T> extends Slot<T> {
  step: Step;
}

function stepSlot<T>(step: Step, schema: z.ZodType<T>): StepSlot<T> {
  return { ...slot(`step/${step}`, schema), step };
}

export const CREATED = stepSlot('create', guestSummary);
export const PLACED = stepSlot('place', guestSummary);
export const CONFIGURED = stepSlot('configure', guestSummary);
export const STARTED = stepSlot('start', guestSummary);
export const AGENT = stepSlot('agent', finding);
export const CLOUD_INIT = stepSlot('cloud-init', finding);
export const ADDRESSES = stepSlot('address', finding);

/** What tells the new guest from a later one with its id. */
export const IDENTITY = slot('marks', identity);
