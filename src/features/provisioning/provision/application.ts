import { type GuestSummary, label, readConfig, readGuest } from '../../../cluster/guest.ts';
import { Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';

/** An application that lacks a setting exits within its first seconds. */
const SETTLE_MS = 5000;

/**
 * A container that runs one command stops when that ends. The node gives it its address at once, so an address does not
 * show that it stays up.
 */
export async function awaitApplication(job: Job, guest: GuestSummary): Promise<void> {
  const { entrypoint = '/sbin/init' } = await readConfig(job, guest);
  if (entrypoint === '/sbin/init') return;
  job.progress(`checking that the command of ${label(guest)} keeps running`);
  await job.clock.sleep(SETTLE_MS, job.signal);
  if ((await readGuest(job, guest)).state === 'running') return;
  throw new Failure(
    'failed',
    `the command of ${label(guest)} ended just after the start, which stops the container. The image may need variables in config.env, or a lasting command in config.entrypoint.`,
  );
}
