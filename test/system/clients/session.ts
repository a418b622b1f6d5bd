// One assistant's whole session. It runs inside the network namespace, with the simulator and the stand-in model.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startSimulator } from '../../../src/sim/index.ts';
import type { AssistantName } from './assistants.ts';
import { newComputer } from './computer.ts';
import type { Given, Script } from './model.ts';

const [name, home, binary] = process.argv.slice(2) as [AssistantName, string, string];
const computer = newComputer(name, home);
const sim = await startSimulator();
Object.assign(sim.timings, Object.fromEntries(Object.keys(sim.timings).map((key) => [key, 20])));

/** What the model was given for a call, and the clone's state just afterwards. */
export type Step = Given & { state?: string };

const steps: Record<string, Step> = {};

function* call(
  step: string,
  tool: string,
  args: Record<string, unknown>,
): Generator<{ tool: string; args: typeof args }, string, Given> {
  // Claude Code gives the model a tool once it asks for it, and may begin before the server has connected.
  let isLoaded = name !== 'claude-code';
  while (!isLoaded) {
    const found = yield { tool: 'ToolSearch', args: { query: `select:mcp__proxmox__${tool}` } };
    isLoaded = !found.text.includes('still connecting');
  }
  const given = yield { tool, args };
  steps[step] = { ...given, state: sim.guests.get(500)?.state };
  return given.text;
}

function* destroy(prefix: string): Script {
  const args = { vmid: 'web-b', stop: true };
  const question = yield* call(`${prefix}question`, 'pve_destroy', args);
  const confirm = /confirm "(\w+)"/.exec(question)?.[1];
  if (confirm) yield* call(`${prefix}confirmed`, 'pve_destroy', { ...args, confirm });
}

function* mainJob(): Script {
  yield* call('clone', 'pve_clone', { vmid: 'tpl-deb', name: 'web-b', newid: 500 });
  const started = yield* call('start', 'pve_power', { vmid: 'web-b', action: 'start', timeout: 0 });
  yield* call('wait', 'pve_wait', { handle: /(?:handle|change) (\w+)/.exec(started)?.[1] });
  yield* call('command', 'pve_agent_exec', { vmid: 'web-b', command: ['uname', '-a'] });
  yield* call('guest', 'pve_guest', { vmid: 'web-b' });
  yield* call('long', 'pve_agent_exec', { vmid: 'web-b', command: ['seq', '2400'] });
  yield* call('typo', 'pve_power', { vmid: 'web-b', action: 'stop', dryrun: true });
  yield* call('console', 'pve_console', { vmid: 'web-b' });
  yield* destroy('');
}

const password = join(home, 'password');
writeFileSync(password, sim.admin.password);
const login = ['--host', `127.0.0.1:${sim.port}`, '--fingerprint', sim.fingerprint, '--password-file', password];
const printed = await computer.run('node', [binary, 'setup', ...login, '--level=provision', '--yes', '--client', name]);
await computer.follow(printed);
await computer.converse(mainJob());

if (steps.question?.text.includes('PVE_CONFIRM=repeat')) {
  await computer.follow(
    printed
      .replace("'PVE_RESULTS=text'", '$& --env PVE_CONFIRM=repeat')
      .replace('PVE_RESULTS = "text"', '$&\nPVE_CONFIRM = "repeat"'),
  );
  await computer.converse(destroy('repeat '));
}

const guests = [...sim.guests.keys()].sort((a, b) => a - b);
await sim.close();
process.stdout.write(JSON.stringify({ steps, guests }));
