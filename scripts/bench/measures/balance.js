import { interleaved, ratio, timed } from '../sampling.js';

const [GUESTS, NODES] = [10_000, 50];
const DEFAULT = { guests: 5, nodes: 3 };

export async function measureBalance(bench, { rounds }) {
  const cluster = await bench.cluster({ extraGuests: GUESTS - DEFAULT.guests, extraNodes: NODES - DEFAULT.nodes });
  await cluster.ask('loadUnevenly');
  const server = await bench.start(bench.ours(cluster));
  let moves = 0;
  const list = async () => {
    const { total } = await server.call('pve_list');
    if (total !== GUESTS) throw new Error(`${total} guests were listed instead of ${GUESTS}`);
  };
  const plan = async () => {
    const result = await server.call('pve_balance', { dry_run: true }, 'planned');
    moves = result.plan.filter(({ vmid }) => vmid).length;
    if (moves === 0) throw new Error(`the plan has no moves: ${result.text}`);
  };
  const trials = [plan, list].map((work) => async () => ({ ms: await timed(work) }));
  const [planning, listing] = await interleaved(Math.ceil(rounds / 3), trials);
  const figure = ratio(
    'Planning pve_balance for 10,000 guests on 50 nodes against pve_list',
    planning.ms,
    listing.ms,
    'ms',
    5,
  );
  return [{ ...figure, detail: `${figure.detail}, ${moves} moves` }];
}
