import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import type { Simulator } from '../../src/sim/index.ts';
import { checkedSimulator, type ServerOptions, scratchFolder, startServer } from './lab.ts';
import { VirtualClock } from './virtual-clock.ts';

export function configFile(content: string | Record<string, unknown>) {
  const path = join(scratchFolder(), 'config.toml');
  writeFileSync(path, typeof content === 'string' ? content : stringify(content), { mode: 0o600 });
  return path;
}

export function clusterTable(sim: Simulator, more = {}) {
  return {
    host: `127.0.0.1:${sim.port}`,
    fingerprint: sim.fingerprint,
    token_id: sim.admin.tokenId,
    token_secret: sim.admin.tokenSecret,
    allow_writes: true,
    ...more,
  };
}

/** Two simulated clusters, east on Proxmox 9 and west on 8, behind one config file. Callers need only their policy. */
export async function startTeam({ east: eastKeys = {}, west: westKeys = {}, callers = {} } = {}) {
  const clock = new VirtualClock();
  const east = await checkedSimulator({ clock });
  const west = await checkedSimulator({ clock, version: 8, seed: 2, extraGuests: 3 });
  clock.held = () => east.held + west.held;
  const stateDir = scratchFolder();
  const PVE_CONFIG = configFile({
    state_dir: stateDir,
    clusters: { east: clusterTable(east, eastKeys), west: clusterTable(west, westKeys) },
    callers: Object.fromEntries(
      Object.entries<object>(callers).map(([name, keys]) => [name, { subject: name, ...keys }]),
    ),
  });
  const connect = (options: ServerOptions = {}) => startServer(clock, { PVE_CONFIG, ...options.env }, options);
  return { east, west, clock, stateDir, connect, ...(await connect()) };
}

export function writesTo(sim: Simulator) {
  return sim.requests.filter(({ method }) => method !== 'GET');
}
