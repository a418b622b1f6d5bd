import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import type { Job } from './job.ts';
import type { Slot } from './slot.ts';

/** Holds the intent from just before a request is sent, and then its receipt, such as the id of its task or process. */
export interface RequestSlot<Intent, Receipt> extends Slot<Intent | Receipt> {
  isIntent(value: Intent | Receipt): value is Intent;
}

/** `receipt` is `z.never()` for a request that no later process can follow. */
export function requestSlot<Intent, Receipt>(
  name: string,
  intent: z.ZodType<Intent>,
  receipt: z.ZodType<Receipt>,
): RequestSlot<Intent, Receipt> {
  return {
    name,
    schema: z.union([receipt, intent]),
    isIntent: (value): value is Intent => intent.safeParse(value).success,
  };
}

interface Delivery<Intent, Receipt, Reply> {
  intent: Intent;
  /** Runs once the intent is on disk. A cancelled job stops before this, so it is never reported as sending. */
  announce(): void;
  deliver(): Promise<Reply>;
  receiptOf?(reply: Reply): Receipt | undefined;
  /** False only if the failure proves that the request had no effect, so that it may be sent again. */
  mayHaveHappened(failure: Failure): boolean;
}

/** Sends the request, and records what is known of it before and after. */
export type Send<Intent, Receipt> = <Reply>(delivery: Delivery<Intent, Receipt, Reply>) => Promise<Reply | Failure>;

interface Step<Intent, Receipt, Outcome> {
  /** No earlier run of the job has sent the request. */
  begin(send: Send<Intent, Receipt>): Promise<Outcome>;
  /** An earlier run may have sent it. This finds out what became of it, or throws `outcome_unknown`. */
  recover(intent: Intent, send: Send<Intent, Receipt>): Promise<Outcome>;
}

/** Runs a step whose request must not take effect twice. If an earlier run stored a receipt, it returns that. */
export async function atMostOnce<Intent, Receipt, Outcome>(
  job: Job,
  slot: RequestSlot<Intent, Receipt>,
  step: Step<NoInfer<Intent>, NoInfer<Receipt>, Outcome>,
): Promise<Outcome | Receipt> {
  const send: Send<Intent, Receipt> = async (delivery) => {
    job.intend(slot, delivery.intent);
    delivery.announce();
    const reply = await attempt(delivery.deliver());
    if (reply instanceof Failure && !delivery.mayHaveHappened(reply)) {
      job.forget(slot);
      return reply;
    }
    const receipt = reply instanceof Failure ? undefined : delivery.receiptOf?.(reply);
    if (receipt !== undefined) job.remember(slot, receipt);
    job.wrote();
    return reply;
  };
  const earlier = job.recall(slot);
  if (earlier === undefined) {
    job.stopIfObserving();
    return step.begin(send);
  }
  if (!slot.isIntent(earlier)) return earlier;
  job.wrote();
  return step.recover(earlier, send);
}
