import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { interleaved, ratio, timed } from '../sampling.js';

const FIRST_USE = 'First pve_api_search against start-up';

async function accuracy(server) {
  const requests = JSON.parse(
    readFileSync(new URL('../../../test/data/search-requests.json', import.meta.url), 'utf8'),
  );
  const halves = [];
  for (const half of [requests.tuning, requests.heldOut]) {
    const ranks = [];
    for (const { query, right } of half) {
      const { items } = await server.call('pve_api_search', { query, limit: 5 });
      ranks.push(items.findIndex(({ method, path }) => right.includes(`${method} ${path}`)));
    }
    const [found, first] = [ranks.filter((rank) => rank >= 0).length, ranks.filter((rank) => rank === 0).length];
    halves.push({ found, asked: half.length, summary: `${found} of ${half.length} (${first} first)` });
  }
  // Only counts, so that the held-out requests stay unseen.
  const [tuning, heldOut] = halves;
  return {
    name: 'Right endpoint in the top 5',
    value: (100 * (tuning.found + heldOut.found)) / (tuning.asked + heldOut.asked),
    unit: '%',
    atLeast: 90,
    detail: `tuning ${tuning.summary}, held out ${heldOut.summary}`,
  };
}

export async function measureSearch(bench, { rounds }) {
  const reference = process.env.PVE_REFERENCE_DIR;
  if (!reference) return [{ name: FIRST_USE, unit: '×', atMost: 0.5, detail: 'PVE_REFERENCE_DIR is not set' }];
  const command = bench.ours(await bench.cluster({ schemaFile: join(reference, 'api/pve-9.1.json') }));
  const searchOn = (server, query) => timed(() => server.call('pve_api_search', { query }));
  // This also fills the cache.
  const found = await bench.briefly(command, accuracy);
  const [{ startUp, first, second }] = await interleaved(rounds, [
    () =>
      bench.briefly(command, async (server) => ({
        startUp: server.startUpMs,
        first: await searchOn(server, 'add a firewall rule to a vm'),
        second: await searchOn(server, 'check the health of a disk'),
      })),
  ]);
  return [ratio(FIRST_USE, first, startUp, 'ms', 0.5), { name: 'The next search', value: second, unit: 'ms' }, found];
}
