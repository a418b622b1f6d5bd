import { Agent, get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { interleaved, ratio, timed } from '../sampling.js';

const DEFAULT_GUESTS = 5;

function bareFetcher({ url, caPem, tokenId, tokenSecret }) {
  const options = {
    agent: new Agent({ keepAlive: true, ca: caPem }),
    headers: { authorization: `PVEAPIToken=${tokenId}=${tokenSecret}` },
  };
  return async () => {
    const reply = await new Promise((resolve, reject) =>
      get(`${url}/api2/json/cluster/resources`, options, resolve).on('error', reject),
    );
    return JSON.parse(await buffer(reply)).data.filter(({ vmid }) => vmid).length;
  };
}

async function trialsAt(bench, guests) {
  const cluster = await bench.cluster({ extraGuests: guests - DEFAULT_GUESTS });
  const timeOf = (count) =>
    timed(async () => {
      const counted = await count();
      if (counted !== guests) throw new Error(`${counted} guests were listed instead of ${guests}`);
    });
  const listOn = (server) => timeOf(async () => (await server.call('pve_list')).total);
  const running = await bench.start(bench.ours(cluster));
  const fetchBare = bareFetcher(cluster);
  return {
    bare: async () => ({ ms: await timeOf(fetchBare) }),
    warm: async () => ({ ms: await listOn(running) }),
    first: () =>
      bench.briefly(bench.ours(cluster), async (server) => {
        const before = server.memory();
        return { ms: await listOn(server), growth: server.memory() - before };
      }),
  };
}

export async function measureList(bench, { rounds }) {
  const [small, large] = [await trialsAt(bench, 1000), await trialsAt(bench, 10_000)];
  const [bare, warm, warmSmall] = await interleaved(rounds, [large.bare, large.warm, small.warm]);
  const [first, firstSmall] = await interleaved(Math.ceil(rounds / 3), [large.first, small.first]);
  return [
    ratio('pve_list of 10,000 guests against a bare fetch', warm.ms, bare.ms, 'ms', 1.5),
    ratio('Its time against 1,000 guests', warm.ms, warmSmall.ms, 'ms', 12),
    ratio("The same as a server's first call", first.ms, firstSmall.ms, 'ms', 12),
    ratio('The memory that it adds against 1,000 guests', first.growth, firstSmall.growth, 'MiB', 12),
  ];
}
