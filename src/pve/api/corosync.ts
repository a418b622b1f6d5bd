import * as z from 'zod';
import { maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

const voterRows = z.array(
  z.looseObject({ node: text, quorum_votes: maybe(numeric) }).transform(({ node, quorum_votes, ...settings }) => {
    const rings = new Map(
      Object.entries(settings).flatMap(([key, value]) =>
        /^ring\d_addr$/.test(key) && typeof value === 'string' ? [[key, value] as const] : [],
      ),
    );
    return {
      node,
      quorum_votes,
      /** The address or host name of each of its corosync links. */
      links: [...rings.values()],
      /** The same by setting, such as `ring0_addr`. */
      rings,
    };
  }),
);

const qdevice = z.object({ State: maybe(text), Algorithm: maybe(text), 'QNetd host': maybe(text) });

export function getVoters(api: Reader): Promise<z.infer<typeof voterRows>> {
  return api.get('/cluster/config/nodes', voterRows);
}

/** The reply is empty unless a QDevice's daemon runs on the node that answers. */
export function getQdevice(api: Reader): Promise<z.infer<typeof qdevice>> {
  return api.get('/cluster/config/qdevice', qdevice);
}
