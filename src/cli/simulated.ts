import { mkdtempSync, rmSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { readSettings, type Settings } from '../core/settings.ts';
import { startSimulator } from '../sim/index.ts';
import { onStop } from './stop.ts';

type Simulator = Awaited<ReturnType<typeof startSimulator>>;

function variablesFor({ port, fingerprint, admin }: Simulator): Record<string, string> {
  return {
    PVE_HOST: `127.0.0.1:${port}`,
    PVE_FINGERPRINT: fingerprint,
    PVE_TOKEN_ID: admin.tokenId,
    PVE_TOKEN_SECRET: admin.tokenSecret,
    PVE_ALLOW_WRITES: 'true',
  };
}

/** A simulator with settings of its own. The environment is not read, so no real cluster can be reached. */
export async function startDemoCluster(): Promise<{ settings: Settings; close(): Promise<void> }> {
  const simulator = await startSimulator();
  Object.assign(simulator.timings, { fullClone: 2500, start: 500, boot: 1500, address: 1500 });
  const stateDir = mkdtempSync(join(tmpdir(), 'pve-mcp-demo-'));
  process.once('exit', () => rmSync(stateDir, { recursive: true, force: true }));
  return {
    settings: readSettings({ ...variablesFor(simulator), PVE_STATE_DIR: stateDir, PVE_CONFIG: devNull }),
    close: () => simulator.close(),
  };
}

export async function runSimulator(options: { version: 8 | 9; port?: number }): Promise<void> {
  const simulator = await startSimulator(options);
  const lines = Object.entries(variablesFor(simulator)).map(([name, value]) => `export ${name}='${value}'\n`);
  process.stdout.write(lines.join(''));
  const { username, password } = simulator.admin;
  process.stderr.write(`A simulated Proxmox VE ${options.version} cluster is running. Ctrl-C ends it.
Use the settings above in another terminal, or try setup there, with a config file of its own:
  export PVE_CONFIG=pve-mcp-sim/config.toml
  pve-mcp setup --host 127.0.0.1:${simulator.port}
Its certificate is the PVE_FINGERPRINT above. Log in as ${username} with the password ${password}
`);
  onStop(() => simulator.close());
}
