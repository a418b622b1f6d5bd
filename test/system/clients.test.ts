import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { PNG } from 'pngjs';
import { expect, test } from 'vitest';
import { BINARY } from '../support/binary.ts';
import { scratchFolder } from '../support/lab.ts';
import { ASSISTANTS, type AssistantName } from './clients/assistants.ts';
import type { Step } from './clients/session.ts';
import { installed, run } from './peers/programs.ts';

const INSTALL = 'test/system/clients/install.sh';

/** The only interface is loopback, and every process ends with the first. */
const NAMESPACE = ['--map-root-user', '--net', '--pid', '--fork', '--kill-child', '--mount-proc'];

function newerNode() {
  if (Number.parseInt(process.versions.node) >= 22) return process.execPath;
  return installed(resolve('.cache/node/bin/node'), INSTALL);
}

async function session(name: AssistantName): Promise<{ steps: Record<string, Step>; guests: number[] }> {
  installed(ASSISTANTS[name].program, INSTALL);
  const folder = scratchFolder();
  const outfile = join(folder, 'session.mjs');
  buildSync({
    entryPoints: ['test/system/clients/session.ts'],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    banner: {
      js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
    },
  });
  const inside = [
    'sh',
    '-ec',
    'ip link set lo up; "$@"',
    'sh',
    newerNode(),
    outfile,
    name,
    join(folder, 'home'),
    BINARY,
  ];
  const { code, stdout, stderr } = await run('unshare', [...NAMESPACE, ...inside], {
    PATH: '/usr/sbin:/usr/bin:/sbin:/bin',
  });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test.each([
  { name: 'claude-code', asks: true },
  { name: 'codex', asks: true },
  { name: 'gemini', asks: false },
  { name: 'opencode', asks: false },
] as const)('$name clones, starts, uses and destroys a guest, set up as printed', async ({ name, asks }) => {
  const { steps, guests } = await session(name);
  const given = (text: RegExp, state?: string) => ({
    text: expect.stringMatching(text),
    images: expect.any(Array),
    state,
  });
  const question = given(/needs_confirmation.*web-b.*repeat the call with confirm/s, 'running');
  const confirmed = given(/done.*web-b/s);
  expect(steps).toEqual({
    clone: given(/done.*web-b/s, 'stopped'),
    start: expect.objectContaining({ text: expect.stringMatching(/(running|done): .*web-b/) }),
    wait: given(/done.*web-b/s, 'running'),
    command: given(/exit_code 0.*Linux web-b/s, 'running'),
    guest: given(/\b\d+ ?G/, 'running'),
    long: given(/\n1\n2\n.*\n2399\n2400\n.*pve_logs with handle/s, 'running'),
    typo: given(/invalid_input: unknown argument \\?"dryrun\\?".*dry_run/, 'running'),
    console: given(/screen/, 'running'),
    // Run headless, a client that could ask a person cancels the question.
    ...(asks
      ? {
          question: given(/denied.*PVE_CONFIRM=repeat/s, 'running'),
          'repeat question': question,
          'repeat confirmed': confirmed,
        }
      : { question, confirmed }),
  });
  expect(guests).toEqual([120, 130, 210, 9000, 9100]);

  // Each result arrives once, as our text, and no client has cut it.
  expect(steps.command?.text.match(/Linux web-b/g)).toHaveLength(1);
  for (const { text } of Object.values(steps))
    expect(text).not.toMatch(/"status\\?":|(lines|bytes|chars|tokens) truncated|output was truncated|iVBORw0KGgo/);

  const screens = steps.console?.images.map((image) => PNG.sync.read(Buffer.from(image, 'base64')));
  expect(screens).toHaveLength(1);
  expect(steps.console?.text).toContain(`${screens?.[0]?.width}×${screens?.[0]?.height}`);
});
