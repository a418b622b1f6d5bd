// @module-tag slow
import { expect, test } from 'vitest';
import { Random } from '../../faults/runs/random.ts';
import { clear, GIB, movesIn, startEmptyLab } from './balance-scenes.ts';

interface Host {
  name: string;
  gib: number;
  cpus: number;
  usedGib: number;
  usedCores: number;
}

interface Guest {
  vmid: number;
  host: Host;
  gib: number;
  cores: number;
  isApart: boolean;
  isPinned: boolean;
}

function spreadOf(hosts: Host[]) {
  const range = (shares: number[]) => 100 * (Math.max(...shares) - Math.min(...shares));
  return Math.max(range(hosts.map((h) => h.usedGib / h.gib)), range(hosts.map((h) => h.usedCores / h.cpus)));
}

function shift({ gib, cores }: Guest, from: Host, to: Host) {
  from.usedGib -= gib;
  from.usedCores -= cores;
  to.usedGib += gib;
  to.usedCores += cores;
}

/** Tries every placement, and gives the least spread for each number of moves. It shares no code with the planner. */
function bestSpreads(hosts: Host[], guests: Guest[]) {
  const best = Array.from({ length: guests.length + 1 }, () => Infinity);
  const place = (index: number, moves: number, taken: Host[]) => {
    const guest = guests[index];
    if (!guest) {
      if (hosts.every((host) => host.usedGib <= host.gib)) best[moves] = Math.min(best[moves], spreadOf(hosts));
      return;
    }
    for (const host of guest.isPinned ? [guest.host] : hosts) {
      if (guest.isApart && taken.includes(host)) continue;
      shift(guest, guest.host, host);
      place(index + 1, moves + Number(host !== guest.host), guest.isApart ? [...taken, host] : taken);
      shift(guest, host, guest.host);
    }
  };
  place(0, 0, []);
  return best.map((_, moves) => Math.min(...best.slice(0, moves + 1)));
}

function clusterOf(seed: number) {
  const random = new Random(seed);
  const pick = <T>(items: T[]) => random.pick(items);
  const hosts = ['oak', 'elm', 'ash', 'node-4'].slice(0, pick([2, 3, 3, 4, 4])).map((name) => ({
    name,
    gib: pick([64, 96, 128, 128, 256]),
    cpus: pick([16, 16, 24, 32]),
    usedGib: pick([2, 4, 8, 16]),
    usedCores: pick([0.2, 0.5, 2]),
  }));
  const guests: Guest[] = [];
  for (let vmid = 300, last = 300 + pick([5, 6, 7, 8]); vmid < last; vmid++) {
    const [host, gib, cores] = [
      pick([hosts[0], hosts[0], ...hosts]),
      pick([2, 4, 6, 8, 12, 16, 24, 32]),
      pick([0.1, 0.5, 1, 2, 4]),
    ];
    if (host.usedGib + gib > host.gib || host.usedCores + cores > 0.85 * host.cpus) continue;
    const isApart = random.chance(0.2) && !guests.some((other) => other.isApart && other.host === host);
    guests.push({ vmid, host, gib, cores, isApart, isPinned: random.chance(0.1) });
    host.usedGib += gib;
    host.usedCores += cores;
  }
  return { hosts, guests, random };
}

test('on 200 clusters, the spread ends within 5 points of the best for as many moves', {
  timeout: 300_000,
}, async () => {
  const { sim, ok, add, clock } = await startEmptyLab({ extraNodes: 1 });
  const nodes = [...sim.nodes.values()];
  // The simulator's CPU history otherwise drifts by a tenth from the figures that the exhaustive search is given.
  for (const node of nodes) node.steady = true;
  const gaps: { seed: number; gap: number; moves: number }[] = [];
  for (let seed = 1; seed <= 200; seed++) {
    const { hosts, guests, random } = clusterOf(seed);
    sim.nodes.clear();
    for (const node of nodes.slice(0, hosts.length)) sim.nodes.set(node.name, node);
    clear(sim);
    for (const { vmid, host, gib, cores, isApart, isPinned } of guests) {
      const config = { tags: isApart ? 'pair' : undefined, usb0: isPinned ? 'host=1-2' : undefined };
      add(vmid, host.name, gib, { cores, config, storage: random.pick(['ceph', 'ceph', 'local-lvm']) });
    }
    for (const { name, gib, cpus, usedGib, usedCores } of hosts)
      Object.assign(sim.node(name), { cpus, memoryTotal: gib * GIB, memoryUsed: usedGib * GIB, cpu: usedCores / cpus });
    // The last cluster's dry run must not bind this one's.
    await clock.during(clock.sleep(16 * 60_000));

    const best = bestSpreads(hosts, guests);
    const apart = guests.some(({ isApart }) => isApart) ? ['tag:pair'] : undefined;
    const max_moves = random.pick([undefined, undefined, 1, 2, 3]);
    const moves = movesIn(await ok('pve_balance', { apart, max_moves, dry_run: true }));
    for (const move of moves) {
      const guest = guests.find(({ vmid }) => move.startsWith(`${vmid} `)) as Guest;
      const host = hosts.find(({ name }) => move.endsWith(` ${name}`)) as Host;
      shift(guest, guest.host, host);
      guest.host = host;
      const together = guests.filter((other) => other.isApart && other.host === host);
      expect([guest.isPinned, host.usedGib > host.gib, together.length > 1], `seed ${seed}`).toEqual([
        false,
        false,
        false,
      ]);
    }
    expect(moves.length).toBeLessThanOrEqual(max_moves ?? Infinity);
    // Moving nothing is always the best for no moves, so that must not hide a large gain.
    if (moves.length === 0 && spreadOf(hosts) > 12) expect(spreadOf(hosts) - best[1], `seed ${seed}`).toBeLessThan(6);
    gaps.push({ seed, gap: spreadOf(hosts) - best[moves.length], moves: moves.length });
  }
  gaps.sort((a, b) => b.gap - a.gap);
  const moving = gaps.filter(({ moves }) => moves > 0);
  console.log(
    `worst gap: ${gaps[0].gap.toFixed(2)} points, at seed ${gaps[0].seed}; ${moving.length} clusters had moves`,
  );
  expect(gaps.filter(({ gap }) => gap > 5)).toEqual([]);
  expect(moving.length).toBeGreaterThan(150);
});
