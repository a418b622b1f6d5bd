import * as z from 'zod';
import { DEFAULT_PARALLEL } from '../jobs/guests/each-guest.ts';

/** The parameters of a tool that works on several guests at once. */
export const fanOut = {
  parallel: z
    .int()
    .min(1)
    .max(32)
    .optional()
    .describe(`Guests at once. Default: ${DEFAULT_PARALLEL}, or 1 with \`stop_on_failure\`.`),
  stop_on_failure: z.boolean().optional().describe('Skip the rest after a failure.'),
};
