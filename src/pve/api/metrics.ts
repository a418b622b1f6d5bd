import * as z from 'zod';
import { type GuestAddress, guestPath, path } from '../request.ts';
import { figure, numeric } from '../values.ts';
import type { Reader } from './reader.ts';

const samples = z.array(
  z
    .object({
      time: numeric,
      cpu: figure,
      maxcpu: figure,
      mem: figure,
      memhost: figure,
      arcsize: figure,
      memused: figure,
      iowait: figure,
      netin: figure,
      netout: figure,
      diskread: figure,
      diskwrite: figure,
    })
    .transform((sample) => Object.assign(sample, { mem: sample.mem ?? sample.memused })),
);

export type Sample = z.infer<typeof samples>[number];

/** Reads the RRD samples of a guest, or of the node of that name. */
export function getSamples(
  api: Reader,
  owner: GuestAddress | string,
  params: { timeframe: string; cf: string },
): Promise<Sample[]> {
  return api.get(`${typeof owner === 'string' ? path`/nodes/${owner}` : guestPath(owner)}/rrddata`, samples, params);
}
