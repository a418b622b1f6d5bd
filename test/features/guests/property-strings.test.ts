import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { mergeSetting } from '../../../src/cluster/guests/setting-values.ts';
import { shown } from '../../../src/features/guests/configure/index.ts';
import { startLab, VERSIONS } from '../../support/lab.ts';
import { officialOperations } from '../../support/official-schema.ts';
import { referenceDir } from '../../support/reference.ts';

const MAC = '02:00:00:00:00:01';

interface Format {
  type: 'vm' | 'container';
  setting: string;
  /** Each part's spellings. '' stands for a value without a key. */
  parts: string[][];
}

type Fields = Record<string, { default_key?: number; alias?: string; keyAlias?: string }>;

/** A format that the schema gives only by name is read from its usage text, as in `[[order=]\d+] [,up=\d+]`. */
function fieldsOf({ format, typetext = '' }: { format?: Fields | string; typetext?: string }): Fields {
  if (typeof format === 'object') return format;
  const keys = [...typetext.matchAll(/(?:^|[[,])([a-z][\w-]*)=(\])?/g)];
  return Object.fromEntries(keys.map(([, key, optional]) => [key, { default_key: optional ? 1 : 0 }]));
}

function officialFormats(version: 8 | 9): Format[] {
  return (['vm', 'container'] as const).flatMap((type) => {
    const path = `/nodes/{node}/${type === 'vm' ? 'qemu' : 'lxc'}/{vmid}/config`;
    const { info } = officialOperations(version).find((each) => each.method === 'PUT' && each.path === path)!;
    return Object.entries(info.parameters!.properties!).flatMap(([name, spec]) => {
      const fields = Object.entries(fieldsOf(spec as object)).filter(([, { keyAlias }]) => !keyAlias);
      const parts = fields
        .filter(([, { alias }]) => !alias)
        .map(([key, field]) => [
          key,
          ...fields.flatMap(([other, { alias }]) => (alias === key ? other : [])),
          ...(field.default_key ? [''] : []),
        ]);
      return parts.length > 1 ? { type, setting: name.replace('[n]', '0'), parts } : [];
    });
  });
}

/** Whether the two parts depend on each other, so that changing the first may drop or encode the second. */
function isCoupled(setting: string, changed: string, other: string) {
  const pair = [changed, other].sort().join();
  if (/^(file|volume)$/.test(changed)) return /^(size|format)$/.test(other);
  return pair === 'host,mapping' || (setting === 'boot' && pair === 'legacy,order');
}

const write = (key: string, value: string) => (key ? `${key}=${value}` : value);

/** Changes, adds and drops each part in turn, among a random choice of the others in random order and spelling. */
function checkFormat({ type, setting, parts }: Format) {
  const isDisk = parts.some(([name]) => name === 'file' || name === 'volume');
  for (const spellings of parts) {
    const [name = ''] = spellings;
    // A disk's size changes only by a resize.
    if (isDisk && name === 'size') continue;
    const candidates = parts.filter((part) => part !== spellings && !isCoupled(setting, name, part[0]!));
    const others = fc
      .shuffledSubarray(candidates, { minLength: Math.min(1, candidates.length) })
      .chain((chosen) => fc.tuple(...chosen.map((part) => fc.constantFrom(...part))))
      .map((keys) => keys.map((key, index) => write(key, `Was${index}`)));
    const spelling = fc.constantFrom(...spellings);
    fc.assert(
      fc.property(others, fc.nat(), spelling, spelling, (rest, place, oldKey, givenKey) => {
        const at = place % (rest.length + 1);
        const around = (part: string) => [...rest.slice(0, at), part, ...rest.slice(at)].join(',');
        const merge = (before: string, given: string) => mergeSetting(type, setting, before, given);
        const before = around(write(oldKey, 'old'));
        const changed = merge(before, write(givenKey, 'new'));
        expect(changed).toBe(around(write(setting === 'startup' ? name : oldKey, 'new')));
        // A value that looks secret would be sent as it was given, without the other parts.
        expect(shown(setting, changed)).toBe(changed);
        expect(merge(before, `${name}=`)).toBe(rest.join(','));
        const added = merge(rest.join(','), write(givenKey, 'new')).split(',');
        expect(added.filter((part) => !part.endsWith('new'))).toEqual(rest);
        expect(added).toContain(write(setting === 'startup' ? name : givenKey, 'new'));
      }),
      { numRuns: 8 },
    );
  }
}

test.skipIf(!referenceDir).each(VERSIONS)(
  'in each property string of Proxmox VE %i, changing a part leaves the others as they were',
  { tags: 'slow' },
  (version) => {
    const formats = officialFormats(version);
    expect(formats.map(({ setting }) => setting)).toEqual(expect.arrayContaining(['startup', 'scsi0', 'cpu', 'mp0']));
    for (const format of formats) checkFormat(format);
  },
);

test.each<Format>([
  { type: 'vm', setting: 'startup', parts: [['order', ''], ['up'], ['down']] },
  { type: 'vm', setting: 'agent', parts: [['enabled', ''], ['type'], ['freeze-fs', 'freeze-fs-on-backup']] },
  { type: 'vm', setting: 'scsi0', parts: [['file', 'volume', ''], ['size'], ['ssd'], ['cache']] },
  { type: 'vm', setting: 'hostpci0', parts: [['host', ''], ['mapping'], ['pcie']] },
  { type: 'container', setting: 'net0', parts: [['name'], ['bridge'], ['hwaddr'], ['ip'], ['gw']] },
  { type: 'container', setting: 'dev0', parts: [['path', ''], ['gid'], ['mode']] },
])('changing a part of $setting in a $type leaves the others as they were', checkFormat);

test.each([
  ['net0', `bridge=a,virtio=${MAC},tag=1`, 'tag=2', `bridge=a,virtio=${MAC},tag=2`],
  ['net0', `bridge=a,virtio=${MAC}`, 'macaddr=02:00:00:00:00:02', 'bridge=a,virtio=02:00:00:00:00:02'],
  ['net0', `model=virtio,macaddr=${MAC}`, 'e1000', `model=e1000,macaddr=${MAC}`],
  ['net0', 'virtio,bridge=a', `e1000=${MAC}`, `e1000=${MAC},bridge=a`],
  ['net0', `virtio=${MAC},bridge=a`, 'macaddr=', 'virtio,bridge=a'],
  ['boot', 'cdn', 'order=scsi0', 'order=scsi0'],
  ['boot', 'order=scsi0', 'cdn', 'cdn'],
  ['ide2', 'none,media=cdrom', 'file=local:iso/a=b.iso', 'volume=local:iso/a=b.iso,media=cdrom'],
])('%s %s with %s gives %s', (setting, before, given, after) => {
  expect(mergeSetting('vm', setting, before, given)).toBe(after);
});

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each([120, 210])('guest %i keeps the key of its startup order, through a change and its undo', async (vmid) => {
    const { ok, sim } = await startLab({ version });
    const guest = sim.guest(vmid);
    guest.config.startup = 'order=1,up=60';
    const { change } = await ok('pve_configure', { vmid, set: { startup: 'up=90' } });
    expect(guest.config.startup).toBe('order=1,up=90');
    await ok('pve_undo', { change });
    expect(guest.config.startup).toBe('order=1,up=60');

    guest.config.startup = '1,up=90';
    await ok('pve_configure', { vmid, set: { startup: 'order=1' } });
    expect(guest.config.startup).toBe('order=1,up=90');
  });

  test("provision and create keep the spelling of a template's and the caller's parts", async () => {
    const { ok, sim } = await startLab({ version });
    Object.assign(sim.guest(9000).config, { startup: 'down=5,order=2', cpu: 'hidden=1,cputype=host' });
    const config = { startup: 'up=9', cpu: 'hidden=0' };
    const [{ vmid }] = (await ok('pve_provision', { from: '9000', name: 'spelt', config })).results;
    expect(sim.guest(vmid).config).toMatchObject({ startup: 'down=5,order=2,up=9', cpu: 'hidden=0,cputype=host' });
    const made = await ok('pve_create_guest', { type: 'vm', name: 'made', config: { startup: 'order=3,up=1' } });
    expect(sim.guest(made.vmid).config.startup).toBe('order=3,up=1');
  });
});
