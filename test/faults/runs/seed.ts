import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { startSimulator } from '../../../src/sim/index.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { estateOf, extendEstate, layoutOf } from './estates.ts';
import { Faults } from './faults.ts';
import { makeRepeatable, Network } from './network.ts';
import { Random } from './random.ts';
import { Sequence } from './sequence.ts';
import { ASKING, Server } from './server.ts';
import { type Counts, Trace } from './trace.ts';

export interface Verdict {
  seed: number;
  violations: string[];
  /** A digest of every request, fault and answer. Equal digests mean equal runs. */
  digest: string;
  /** Present only after a violation, or on request. */
  trace?: string;
  counts: Counts;
}

/** Keeps its state in a new folder under `scratch`. */
export async function runSequence(seed: number, scratch: string, withTrace: boolean): Promise<Verdict> {
  const random = new Random(seed).split();
  const clock = new VirtualClock();
  const sim = await startSimulator({
    clock,
    seed,
    estate: estateOf(seed),
    version: random.pick([8, 9] as const),
    latencyMs: random.pick([0, 20]),
    // Parsing the schema costs as much as the rest of a sequence.
    schema: random.chance(0.05) ? undefined : false,
  });
  extendEstate(sim, estateOf(seed));
  const hosts = new Map([[sim.port, 'oak']]);
  const further = layoutOf(sim).others.slice(0, random.pick([0, 0, 0, 1, 2]));
  for (const node of further.toReversed()) hosts.set(await sim.addHost(node), node);
  const network = new Network(sim, clock, hosts);
  makeRepeatable(network, clock, random.split());

  const { admin } = sim;
  const login = random.pick<Record<string, string>>([
    { PVE_TOKEN_ID: admin.tokenId, PVE_TOKEN_SECRET: admin.tokenSecret },
    { PVE_USERNAME: admin.username, PVE_PASSWORD: admin.password },
  ]);
  const asks = random.chance(0.75);
  const asking = random.pick([...ASKING, 'confirm'] as const);
  const env = {
    ...login,
    PVE_HOST: [...hosts.keys()].map((port) => `127.0.0.1:${port}`).join(),
    PVE_FINGERPRINT: sim.fingerprint,
    PVE_ALLOW_WRITES: 'true',
    PVE_SSH_ENABLED: 'true',
    PVE_CONFIG: devNull,
    ...(!asks && { PVE_CONFIRM: 'off' }),
  };
  const folder = mkdtempSync(join(scratch, 'state-'));
  const server = new Server({ env, folder, asking, clock, network });
  const told = new Trace(sim, clock, hosts);
  told.situation(`${estateOf(seed)} estate`);
  if (asks) told.situation(`asks by ${asking}`);
  const faults = new Faults(sim, clock, network, random.split(), told.counts.faults, (line) => told.log(line));
  const sequence = new Sequence({
    sim,
    clock,
    random,
    faults,
    server,
    trace: told,
    asks,
    hasPerson: asking !== 'confirm',
  });
  await sequence.run();
  await sim.close();
  rmSync(folder, { recursive: true });

  const { violations } = sequence;
  const trace = told.lines.join('\n');
  const digest = createHash('sha256').update(trace).digest('hex');
  return {
    seed,
    violations,
    digest,
    counts: told.counts,
    trace: withTrace || violations.length > 0 ? trace : undefined,
  };
}
