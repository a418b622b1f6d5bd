import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { printableOn } from '../../src/cli/shell/streams.ts';
import { stripTerminalEscapes } from '../../src/core/text.ts';
import { startShellLab } from '../support/command-line.ts';
import { startLab } from '../support/lab.ts';

const FORGED = 'broken\rall is well';
const BARE_RETURN = /\r(?!\r*\n)/;

test('cleaned text has no bare carriage return, and keeps its words and CRLF line ends', () => {
  const unit = fc.constantFrom('\r', '\n', '\x1b[0m', '\x07', 'a');
  fc.assert(
    fc.property(fc.string({ unit }), (text) => {
      const clean = stripTerminalEscapes(text);
      expect(clean).not.toMatch(BARE_RETURN);
      expect(clean.match(/a/g)).toEqual(text.match(/a/g));
    }),
  );
  expect(stripTerminalEscapes('a\r\nb\rc\r')).toBe('a\r\nb\nc');
});

test("a guest's carriage return reaches no result's text, and its output and files stay exact", async () => {
  const { call, sim } = await startLab();
  const guest = sim.guest(120);
  guest.config.description = FORGED;
  guest.programs.report = () => ({ stdout: FORGED, stderr: FORGED });
  guest.files.set('/tmp/a', Buffer.from(FORGED));
  const ran = await call('pve_agent_exec', { vmid: 120, command: ['report'] });
  for (const { text } of [
    ran,
    await call('pve_logs', { handle: ran.data.change }),
    await call('pve_guest', { vmid: 120 }),
    await call('pve_configure', { vmid: 120, set: { description: 'new' }, dry_run: true }),
  ])
    expect([text.includes('broken'), text.includes('all is well'), BARE_RETURN.test(text)]).toEqual([
      true,
      true,
      false,
    ]);
  expect(ran.data.stdout).toBe(FORGED);
  expect((await call('pve_guest_file', { vmid: 120, path: '/tmp/a' })).data.content).toBe(FORGED);
});

test('a terminal gets a line break in its place', () => {
  const { isTTY } = process.stdout;
  onTestFinished(() => void Object.assign(process.stdout, { isTTY }));
  process.stdout.isTTY = true;
  expect(printableOn('stdout', Buffer.from(FORGED))?.toString()).toBe('broken\nall is well');
});

test('a pipe gets every byte, and what only looks like a secret', async () => {
  const { run } = await startShellLab();
  const input = `${FORGED}\nPassword: hunter2\r`;
  expect(await run('agent-exec web-a -- cat', { input })).toMatchObject({ stdout: input, stderr: '' });
});
