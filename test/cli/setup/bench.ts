import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { parse } from 'smol-toml';
import { expect, onTestFinished } from 'vitest';
import { examine } from '../../../src/cli/doctor/examine.ts';
import { ConfigFile } from '../../../src/cli/setup/config-file.ts';
import { unattended } from '../../../src/cli/setup/dialogue.ts';
import { parseOptions } from '../../../src/cli/setup/options.ts';
import { runSetup } from '../../../src/cli/setup/setup.ts';
import { messageOf } from '../../../src/core/errors.ts';
import type { SimOptions } from '../../../src/sim/index.ts';
import { checkedSimulator, type Env, scratchFolder, startServer } from '../../support/lab.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

export const OTHER_PIN = Array(32).fill('AB').join(':');

/** A simulated cluster, and a computer on which nothing is set up yet. */
export async function startBench(options: SimOptions = {}) {
  const clock = new VirtualClock();
  const sim = await checkedSimulator({ clock, ...options });
  clock.held = () => sim.held;
  const host = `127.0.0.1:${sim.port}`;

  function computer() {
    const home = scratchFolder();
    const path = join(home, 'config', 'config.toml');
    const env = { PVE_CONFIG: path, PVE_STATE_DIR: join(home, 'state') };

    /** Runs setup without a terminal. `error` is what it stopped with. */
    async function run(args: string[], stdin = '') {
      const said = { stdout: '', stderr: '', error: undefined as string | undefined };
      const dialogue = unattended({
        stdout: (text) => (said.stdout += text),
        stderr: (text) => (said.stderr += text),
      });
      try {
        const setup = { options: parseOptions(args), dialogue, file: new ConfigFile(path), env, clock };
        await clock.during(runSetup({ ...setup, stdin: async () => stdin }, '/opt/pve-mcp/pve-mcp.js'));
      } catch (error) {
        said.error = messageOf(error);
      }
      return said;
    }
    const trusting = ['--host', host, '--fingerprint', sim.fingerprint];
    const asRoot = (...args: string[]) =>
      run([...trusting, '--password-file', '-', '--yes', ...args], `${sim.admin.password}\n`);
    return {
      home,
      path,
      env,
      run,
      trusting,
      asRoot,
      /** Logs in as root, and must succeed. */
      async enrol(...args: string[]) {
        const said = await asRoot(...args);
        expect(said.error).toBeUndefined();
        return said;
      },
      text: () => readFileSync(path, 'utf8'),
      entry: (name = 'grove') => JSON.parse(JSON.stringify(parse(readFileSync(path, 'utf8')))).clusters[name],
      write(text: string | Buffer) {
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, text);
      },
      /** A server with the config file's settings, and an MCP client. */
      serve: (more: Env = {}) => startServer(clock, { ...env, ...more }, {}),
      doctor: (more: Env = {}, only?: string) => clock.during(examine({ ...env, ...more }, clock, only)),
    };
  }
  return {
    sim,
    clock,
    host,
    computer,
    ...computer(),
    writes: () => sim.requests.filter(({ method, path }) => method !== 'GET' && path !== '/access/ticket'),
  };
}

/** A listener of ours on loopback. It passes connections on to `target`, or without one hangs up. */
export async function relay(address: string, port: number, target?: number) {
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    sockets.add(near.on('error', () => {}));
    if (!target) return void near.resetAndDestroy();
    const far = connect(target, '127.0.0.1').on('error', () => {});
    sockets.add(far);
    near.pipe(far).pipe(near);
  });
  await once(server.listen(port, address), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (server.address() as { port: number }).port, visited: () => sockets.size > 0 };
}
