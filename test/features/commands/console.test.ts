import { Readable } from 'node:stream';
import fc from 'fast-check';
import { PNG } from 'pngjs';
import { describe, expect, test } from 'vitest';
import { RfbClient } from '../../../src/pve/console/rfb.ts';
import { serveVnc } from '../../../src/sim/console/vnc-server.ts';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

async function screenshot({ client, clock }: Lab, args: Record<string, unknown>) {
  const { content, structuredContent } = await clock.during(client.callTool({ name: 'pve_console', arguments: args }));
  const image = content.find((part) => part.type === 'image');
  expect(image, JSON.stringify(content)).toMatchObject({ mimeType: 'image/png' });
  const { width, height, data } = PNG.sync.read(Buffer.from(image?.data ?? '', 'base64'));
  return {
    result: structuredContent,
    width,
    height,
    bytes: image?.data.length,
    pixel: (x: number, y: number) => data.readUIntBE((y * width + x) * 4, 3),
  };
}

describe.each(VERSIONS)('pve_console on Proxmox VE %i', (version) => {
  test('gives the screen, pixel for pixel', async () => {
    const lab = await startLab({ version });
    const pixel = (x: number, y: number) => (x << 16) | (y << 8) | 7;
    lab.sim.guest(130).screen = { width: 201, height: 99, pixel };
    const shot = await screenshot(lab, { vmid: 'db-a' });
    expect(shot.result).toEqual({
      hint: expect.stringContaining('A picture is attached'),
      status: 'done',
      vmid: 130,
      name: 'db-a',
      node: 'ash',
      type: 'vm',
      state: 'running',
      width: 201,
      height: 99,
      keys_sent: 0,
    });
    expect([shot.pixel(0, 0), shot.pixel(200, 0), shot.pixel(13, 98)]).toEqual([
      pixel(0, 0),
      pixel(200, 0),
      pixel(13, 98),
    ]);
  });

  test('types text, then keys, and stores neither them nor the ticket', async () => {
    const lab = await startLab({ version });
    const text = Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index)).join('');
    const shot = await screenshot(lab, {
      vmid: 120,
      text: `${text}\r\n`,
      keys: ['Enter', 'ctrl-C', 'ctrl+alt+del', '-', 'F2'],
    });
    expect(lab.sim.guest(120).typed).toEqual([
      ...text.split(''),
      '\n',
      '\n',
      'ctrl-c',
      'ctrl-alt-<ffff>',
      '-',
      '<ffbf>',
    ]);
    expect(shot.pixel(0, 0)).toBe(0xaaaaaa);
    expect(lab.echoed.join() + allStored(lab.stateDir)).not.toMatch(/PVEVNC|abcdefghij|ctrl\+alt/);
  });
});

test('follows a screen that changes its size, and scales down one that is too rich', async () => {
  const lab = await startLab();
  const guest = lab.sim.guest(120);
  const noise = (x: number, y: number) =>
    Math.floor(Math.abs(Math.sin(x * 12.9898 + y * 78.233) * 43_758.5453 * 2 ** 24)) % 2 ** 24;
  guest.vnc = (connection, password) => {
    serveVnc(guest, password, connection);
    connection.on(
      'data',
      (chunk) => chunk[0] === 4 && Object.assign(guest, { screen: { width: 800, height: 600, pixel: noise } }),
    );
  };
  const shot = await screenshot(lab, { vmid: 120, keys: 'enter' });
  expect(shot).toMatchObject({
    width: 400,
    height: 300,
    result: { warnings: ['the 800×600 screen was scaled down to fit.'] },
  });
  expect(shot.bytes).toBeLessThan(1_000_000);
});

test.each([
  [{ vmid: 210 }, /^invalid_input: .*container/],
  [{ vmid: 300 }, /^conflict: .*stopped.*pve_power/],
  [{ vmid: 301 }, /^conflict: .*no display/],
  [{ vmid: 120, text: 'é' }, /^invalid_input: .*US keyboard/],
  [{ vmid: 120, keys: ['entr'] }, /^invalid_input: "entr" is not a key.*Did you mean enter/],
])('refuses %j before any write', async (args, message) => {
  const { error, sim, writes } = await startLab();
  sim.addGuest({ vmid: 300, name: 'off', node: 'oak' });
  sim.addGuest({ vmid: 301, name: 'blind', node: 'oak', state: 'running', config: { vga: 'none' } });
  expect(await error('pve_console', args)).toMatch(message);
  expect(writes()).toEqual([]);
});

test('is exec, for policy and for Proxmox', async () => {
  const { sim, connect } = await startLab();
  const refusal = async (env: Record<string, string | undefined>) =>
    (await connect({ env })).error('pve_console', { vmid: 120, keys: ['a'] });
  expect(await refusal({ PVE_DENY: 'exec' })).toMatch(/^denied:/);
  expect(await refusal({ PVE_PROTECT: 'tag:prod' })).toMatch(/^denied:/);
  expect(await refusal(tokenEnv(sim, { '/': ['PVEAuditor'] }))).toMatch(/^forbidden: .*VM\.Console/);
  expect(sim.guest(120).typed).toEqual([]);
});

test('a connection that fails before typing is unreachable; during it, unknown', async () => {
  const { error, sim } = await startLab();
  const guest = sim.guest(120);
  guest.vnc = (connection) => serveVnc(guest, 'another!', connection);
  expect(await error('pve_console', { vmid: 120, text: 'ab' })).toMatch(
    /^unreachable: .*refused the one-time password/,
  );
  guest.vnc = (connection, password) => {
    serveVnc(guest, password, connection);
    connection.on('data', () => guest.typed.length > 0 && connection.destroy());
  };
  expect(await error('pve_console', { vmid: 120, text: 'ab' })).toMatch(
    /^outcome_unknown: some or all keys may have reached web-a/,
  );
  expect(guest.typed.filter((key) => key === 'a')).toHaveLength(1);
});

describe('the VNC client', () => {
  // No security, a 2×1 screen without a name, a bell, and one update.
  const greeting = Buffer.concat([
    Buffer.from('RFB 003.008\n'),
    Buffer.from([1, 1, 0, 0, 0, 0, 0, 2, 0, 1]),
    Buffer.alloc(20),
  ]);
  const session = Buffer.concat([
    greeting,
    Buffer.from([2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0]),
  ]);
  const capture = async (chunks: Buffer[]) => {
    const client = new RfbClient(Readable.from(chunks), () => {});
    await client.logIn('');
    return client.capture();
  };

  test('reads the same, however the bytes are split', async () => {
    await fc.assert(
      fc.asyncProperty(fc.uniqueArray(fc.integer({ min: 1, max: session.length - 1 })), async (cuts) => {
        const chunks = [0, ...cuts.sort((a, b) => a - b)].map((start, index) => session.subarray(start, cuts[index]));
        expect([...(await capture(chunks)).rgb]).toEqual([1, 2, 3, 4, 5, 6]);
      }),
    );
  });

  test('gives a whole picture or its own error, whatever byte is wrong', async () => {
    await fc.assert(
      fc.asyncProperty(fc.nat(session.length - 1), fc.nat(255), async (at, byte) => {
        const outcome = await capture([Buffer.from(session).fill(byte, at, at + 1)]).catch((error) => error);
        if (outcome instanceof Error) expect(outcome.constructor).toBe(Error);
        else expect(outcome.rgb).toHaveLength(outcome.width * outcome.height * 3);
      }),
      { numRuns: 300 },
    );
  });
});
