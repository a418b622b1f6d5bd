import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../../support/lab.ts';

const TOOL = 'pve_configure';
const KINDS = [
  ['qemu', 'scsi0', 'name'],
  ['lxc', 'rootfs', 'hostname'],
] as const;

async function labWith(kind: 'qemu' | 'lxc' = 'qemu') {
  const lab = await startLab();
  const guest = lab.sim.addGuest({ vmid: 300, name: 'mine', node: 'oak', kind });
  lab.sim.refreshResources();
  return { ...lab, guest };
}

describe.each(KINDS)('resizing a %s disk', (kind, disk) => {
  const sizeOf = ({ sim }: Pick<Lab, 'sim'>) => Number(/size=(\d+)G/.exec(String(sim.guest(300).config[disk]))?.[1]);
  const grow = (lab: Pick<Lab, 'sim'>, gib: number) => {
    const { config } = lab.sim.guest(300);
    config[disk] = String(config[disk]).replace(/size=\d+G/, `size=${sizeOf(lab) + gib}G`);
  };
  const by = (gib: number, more = {}) => ({ vmid: '300', resize: { [disk]: `+${gib}G` }, ...more });

  test.each([
    [2, false],
    [2, true],
    [1, false],
    [1, true],
  ])('beside a resize by %iG (another process: %s) grows by what the done calls say', async (gib, apart) => {
    const lab = await labWith(kind);
    const [before, other] = [sizeOf(lab), apart ? await lab.connect() : lab];
    const replies = await Promise.all([lab.call(TOOL, by(1)), other.call(TOOL, by(gib, { template: false }))]);
    const grown = [1, gib].filter((_, index) => !replies[index]?.failed);
    expect(grown).not.toEqual([]);
    expect(sizeOf(lab)).toBe(grown.reduce((sum, each) => sum + each, before));
    for (const { text } of replies.filter(({ failed }) => failed)) expect(text).toMatch(/^conflict: .*did not grow/);
  });

  test('is a conflict if someone grows it as the request arrives', async () => {
    const lab = await labWith(kind);
    const before = sizeOf(lab);
    lab.sim.fault({ path: /resize$/, before: () => grow(lab, 1) });
    expect(await lab.error(TOOL, by(2))).toMatch(/^conflict: someone changed mine \(300\) meanwhile/);
    expect(sizeOf(lab)).toBe(before + 1);
  });

  test('goes on after a change to another setting', async () => {
    const lab = await labWith(kind);
    const before = sizeOf(lab);
    lab.sim.fault({ path: /resize$/, before: () => void Object.assign(lab.guest.config, { cores: 7 }) });
    await lab.ok(TOOL, by(2));
    expect(sizeOf(lab)).toBe(before + 2);
  });

  test("does not take someone else's growth for that of a lost request", async () => {
    const lab = await labWith(kind);
    lab.sim.fault({ path: /resize$/, before: () => grow(lab, 1), effect: 'drop-request' });
    expect(await lab.error(TOOL, by(1))).toMatch(/^outcome_unknown: /);
  });
});

describe('a setting', () => {
  test.each([
    [{ cores: 4 }, { cores: 7 }],
    [{ cores: 4, memory: 4096 }, { cores: 4 }],
    [{ cipassword: 'new-secret' }, { cores: 7 }],
  ])('%j whose request is lost is not settled by a rival that writes %j', async (set, theirs) => {
    const { sim, guest, error } = await labWith();
    guest.config.cipassword = 'old';
    const before = () => void Object.assign(guest.config, theirs);
    sim.fault({ method: 'PUT', path: /config$/, before, effect: 'drop-request' });
    expect(await error(TOOL, { vmid: '300', set })).toMatch(/^outcome_unknown: /);
  });

  test.each([{ net1: 'bridge=vmbr0,firewall=1' }, { tags: 'B,a,b' }, { description: 'x\n' }, { cipassword: 'secret' }])(
    '%j whose reply is lost is recognised as Proxmox stores it',
    async (set) => {
      const { sim, ok } = await labWith();
      sim.fault({ method: 'PUT', path: /config$/, effect: 'drop-reply' });
      expect(JSON.stringify(await ok(TOOL, { vmid: '300', set }))).not.toContain('not what this call wrote');
    },
  );

  test("that a rival overwrites at once is reported as written, and undo spares the rival's value", async () => {
    const { sim, guest, ok, error } = await labWith();
    const overwrite = () => void Object.assign(guest.config, { cores: 7, boot: 'order=net0' });
    sim.fault({
      method: 'PUT',
      path: /config$/,
      before: () => sim.fault({ method: 'GET', path: /config$/, before: overwrite }),
    });
    const { changes, warnings, change } = await ok(TOOL, { vmid: '300', set: { cores: 4 } });
    expect(changes).toMatchObject([{ key: 'cores', after: '4' }]);
    expect(warnings).toEqual([expect.stringMatching(/^cores of mine \(300\) is now 7/)]);
    expect(await error('pve_undo', { change })).toMatch(/^conflict: /);
    expect(guest.config.cores).toBe(7);
  });
});

describe.each(KINDS)('renaming a %s guest', (kind, _, key) => {
  const rename = (vmid: string, name: string) => ({ vmid, set: { [key]: name } });

  test.each(['web-a', 'WEB-A', 'tpl-ct'])('to %s, which is in use, is a conflict', async (name) => {
    const { error, writes } = await labWith(kind);
    expect(await error(TOOL, rename('300', name))).toMatch(/^conflict: .*in use by guest \d+.*first rename that guest/);
    expect(writes()).toEqual([]);
  });

  test('to its own name in another case works', async () => {
    const { ok, guest } = await labWith(kind);
    await ok(TOOL, rename('300', 'Mine'));
    expect(guest.config[key]).toBe('Mine');
  });

  test('is refused for a selector with several guests, and works for one', async () => {
    const { ok, error, writes } = await labWith(kind);
    expect(await error(TOOL, rename('vmid:120,300', 'new'))).toMatch(/^conflict: .*would all be named new/);
    expect(writes()).toEqual([]);
    expect(await ok(TOOL, rename('vmid:300', 'new'))).toMatchObject({ status: 'done' });
  });

  test.each([
    [TOOL, { vmid: '120', set: { name: 'NEW' } }],
    ['pve_clone', { vmid: 'tpl-deb', name: 'new' }],
  ])('beside %s %j leaves one guest with the name', async (tool, args) => {
    const { call, connect, sim } = await labWith(kind);
    const other = await connect();
    const replies = await Promise.all([other.call(tool, args), call(TOOL, rename('300', 'new'))]);
    expect(replies.filter(({ failed }) => failed).map(({ text }) => text)).toEqual([
      expect.stringMatching(/^conflict/),
    ]);
    const names = [...sim.guests.values()].map(({ config }) => String(config.name ?? config.hostname).toLowerCase());
    expect(names.filter((name) => name === 'new')).toHaveLength(1);
  });

  test('is not undone once the old name is in use', async () => {
    const { ok, error, guest } = await labWith(kind);
    const { change } = await ok(TOOL, rename('300', 'new'));
    await ok(TOOL, { vmid: '120', set: { name: 'mine' } });
    expect(await error('pve_undo', { change })).toMatch(/^conflict: the name mine is in use by guest 120/);
    expect(guest.config[key]).toBe('new');
  });
});
