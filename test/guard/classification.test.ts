import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { classify, judge } from '../../src/guard/effects.ts';
import { redactFields } from '../../src/guard/redaction.ts';
import { canonical } from '../../src/pve/canonical.ts';
import type { Method, Params } from '../../src/pve/request.ts';
import { ownersOf, volumeKey } from '../../src/pve/volume-id.ts';
import { VERSIONS } from '../support/lab.ts';
import { officialOperations } from '../support/official-schema.ts';
import { referenceDir } from '../support/reference.ts';

const VM = '/nodes/oak/qemu/120';
const CONTENT = '/nodes/oak/storage/local/content';

function requestOf(line: string, params: Params = {}) {
  const [method, path = ''] = line.split(' ');
  return { method: method as Method, path, params };
}

describe.skipIf(!referenceDir).each(VERSIONS)('every operation of Proxmox VE %i', (version) => {
  const SAMPLES: Record<string, string> = { vmid: '100', sid: 'vm:100', volume: 'local:100/vm-100-disk-0.raw' };
  const classified = () =>
    officialOperations(version).map(({ method, path }) => {
      const request = requestOf(`${method} ${path.replace(/\{([\w-]+)\}/g, (_, name) => SAMPLES[name] ?? 'x')}`);
      return { method, path, guests: [...judge(request).guests], ...classify(request) };
    });
  const tally = (keys: string[]) =>
    Object.fromEntries([...new Set(keys)].map((key) => [key, keys.filter((other) => other === key).length]));

  test('has the recorded effects, by count and by rule', () => {
    const all = classified();
    expect(tally(all.map(({ effects }) => effects.join('+')))).toMatchSnapshot('by effects');
    expect(tally(all.map(({ rule, effects }) => `${rule}: ${effects.join('+')}`))).toMatchSnapshot('by rule');
  });

  test('is recognised, and names its guest', () => {
    const all = classified();
    expect(all.filter(({ rule }) => rule.includes('not recognise'))).toEqual([]);
    expect(
      all.filter(({ path, guests }) => path.includes('{vmid}') && !path.endsWith('/clone') && !guests.includes(100)),
    ).toEqual([]);
  });

  test('has no parameter that looks secret and is not redacted', () => {
    const INNOCENT =
      /^(generate-password|lock-token|token-coefficient|tokens|tokenid|certkey|key|keys|sshkeys|ssh-public-keys|master-pubkey|keyboard|hotplug|config-keys)$/;
    const exposed = officialOperations(version).flatMap(({ path, info }) =>
      Object.keys(info.parameters?.properties ?? {}).filter(
        (name) =>
          /pass|secret|token|key|ticket|otp|headers/.test(name) &&
          !INNOCENT.test(name) &&
          !JSON.stringify(redactFields({ [name]: 'x' }, path)).includes('redacted'),
      ),
    );
    expect([...new Set(exposed)]).toEqual([]);
  });

  test("is a read only if it is a GET, or one of the agent's harmless calls", () => {
    const odd = classified().filter(({ method, effects }) => method !== 'GET' && effects.join() === 'read');
    expect(odd.map(({ path }) => path.split('/').at(-1))).toEqual(['fsfreeze-status', 'ping']);
  });
});

test.each<[string, Params, string, number[] | 'any']>([
  [`PUT ${VM}/config`, { cores: 2 }, 'write', [120]],
  [`PUT ${VM}/config`, { delete: 'scsi1' }, 'write', [120]],
  [`PUT ${VM}/config`, { delete: 'cores;unused0' }, 'write+destroy', [120]],
  [`POST ${VM}/config`, { delete: ['cores', 'unused12'] }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { delete: 'cores\0unused0' }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { delete: 'scsi1', force: true }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { delete: 'cdrom', force: 1 }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { usb0: 'spice', serial0: 'socket' }, 'write', [120]],
  [`PUT ${VM}/config`, { usb0: 'host=1-2' }, 'write+admin', [120]],
  [`POST ${VM}/status/start`, { stateuri: '/dev/sda' }, 'write+admin', [120]],
  ['POST /nodes/oak/lxc', { vmid: 300, ostemplate: 'local:vztmpl/a.tar' }, 'write+admin', []],
  ['PUT /storage/nas', { 'prune-backups': 'keep-last=1' }, 'destroy+admin', []],
  [`PUT ${VM}/unlink`, { idlist: 'unused0' }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { protection: 1 }, 'write', [120]],
  [`PUT ${VM}/config`, { protection: false }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { delete: ' protection' }, 'write+destroy', [120]],
  [`PUT ${VM}/config`, { cipassword: 'x' }, 'write+exec', [120]],
  [`PUT ${VM}/config`, { hookscript: 'local:snippets/a' }, 'write+admin', [120]],
  [`PUT ${VM}/config`, { scsi1: 'size=1G,file=ceph:vm-130-disk-0' }, 'write', [120, 130]],
  [`PUT ${VM}/config`, { scsi1: 'local:9000/base-9000-disk-0.qcow2/120/vm-120-disk-0.qcow2' }, 'write', [120]],
  [`PUT ${VM}/config`, { scsi1: '/dev/pve/vm-130-disk-0' }, 'write+admin', [120, 130]],
  [`POST ${VM}/move_disk`, { disk: 'scsi0', 'target-vmid': 130 }, 'write', [120, 130]],
  [`POST ${VM}/status/stop`, { skiplock: 1 }, 'write+admin', [120]],
  [`POST ${VM}/agent`, { command: 'ping' }, 'read', [120]],
  [`POST ${VM}/agent`, { command: 'shutdown' }, 'write', [120]],
  [`POST ${VM}/agent`, { command: 'new-thing' }, 'exec', [120]],
  [`GET ${VM}/agent/file-read`, {}, 'exec', [120]],
  [`POST ${VM}/monitor`, { command: 'info block' }, 'exec', [120]],
  [`POST ${VM}/monitor`, { command: 'info block\ndrive_add x' }, 'exec+admin', [120]],
  ['POST /nodes/oak/qemu', { vmid: 300, archive: 'nas:backup/vzdump-qemu-120-2026.vma.zst' }, 'write', [120]],
  [
    'POST /nodes/oak/lxc',
    { vmid: 300, ostemplate: 'pbs:backup/ct/210/2026', restore: 1, force: 1 },
    'write+destroy',
    [210],
  ],
  ['POST /nodes/oak/vzdump', { vmid: '120 130', remove: 0 }, 'write', [120, 130]],
  ['POST /nodes/oak/vzdump', { vmid: '120' }, 'write+destroy', [120]],
  ['POST /nodes/oak/vzdump', { vmid: '120', all: 1, remove: 0 }, 'write', 'any'],
  ['POST /nodes/oak/stopall', {}, 'write', 'any'],
  ['POST /cluster/bulk-action/guest/start', { vms: ['120', '130'] }, 'write', [120, 130]],
  [`DELETE ${CONTENT}/local%3A130%2Fvm-130-disk-0.raw`, {}, 'destroy', [130]],
  [`DELETE ${CONTENT}/iso/vm-130-notes.iso`, {}, 'destroy+admin', []],
  [`PUT ${CONTENT}/backup/vzdump-lxc-210-2026.tar`, { protected: 0 }, 'write+destroy', [210]],
  ['DELETE /nodes/oak/storage/nas/prunebackups', {}, 'destroy', 'any'],
  ['DELETE /nodes/oak/tasks/UPID:oak:00000001:00000001:00000001:qmigrate:130:a@pve:', {}, 'write', [130]],
  ['DELETE /nodes/oak/tasks/UPID:oak:00000001:00000001:00000001:vzdump::a@pve:', {}, 'write+admin', []],
  ['PUT /cluster/ha/resources/ct:210', { state: 'stopped' }, 'write', [210]],
  ['PUT /pools', { poolid: 'lab', vms: '120' }, 'write', [120]],
  ['PUT /pools/lab', { storage: 'nas' }, 'write+admin', []],
  ['PUT /cluster/firewall/options', { enable: 0 }, 'admin', []],
  ['PUT /cluster/firewall/options', { enable: 1 }, 'destroy+admin', []],
  ['GET /nodes/oak/scan/nfs', {}, 'admin', []],
  ['POST /nodes/oak/execute', {}, 'read+write+exec+destroy+admin', []],
  [`GET ${VM}/agent/new-thing`, {}, 'read+write+exec+destroy+admin', 'any'],
  ['GET /new-thing', {}, 'read+write+exec+destroy+admin', 'any'],
])('%s %j is %s on %j', (line, params, effects, guests) => {
  const request = requestOf(line, params);
  const judgement = judge(request);
  expect([classify(request).effects.join('+'), judgement.anyGuest ? 'any' : [...judgement.guests]]).toEqual([
    effects,
    guests,
  ]);
});

test('every spelling of a path is sent and judged as the plain one', () => {
  const plain = `${VM}/snapshot/mon/rollback`;
  const percent = (char: string) => `%${char.charCodeAt(0).toString(16)}`;
  const spellings = plain
    .split('')
    .map((char) => fc.constantFrom(char, percent(char), ...(char === '/' ? ['//', '/%2F'] : [])));
  fc.assert(
    fc.property(fc.tuple(...spellings), fc.constantFrom('', '/'), (parts, end) => {
      const request = requestOf(`POST ${parts.join('')}${end}`);
      expect(canonical(request).path).toBe(plain);
      expect(classify(request).effects).toEqual(['destroy']);
    }),
  );
});

test.each([`${VM}/../130/config`, `${VM}/%2e%2e/config`, `${VM}%0a/config`, `${VM}/%zz`])('%s is refused', (path) => {
  expect(() => canonical({ method: 'GET', path })).toThrow(/^path/);
});

test("a volume's owner is found on every kind of storage", () => {
  fc.assert(
    fc.property(fc.integer({ min: 100, max: 999_999_999 }), (id) => {
      const names = [
        `vm-${id}-disk-0`,
        `${id}/subvol-${id}-disk-1.subvol`,
        `${id}/custom.qcow2`,
        `base-9000-disk-0/vm-${id}-disk-0`,
        `basevol-9100-disk-0/subvol-${id}-disk-0`,
        `backup/vzdump-qemu-${id}-2026_01_01.vma`,
        `backup/vm/${id}/2026-01-01T00:00:00Z`,
      ];
      for (const name of names) expect([ownersOf(name), ownersOf(`store:${name}`)]).toEqual([[id], [id]]);
      expect(volumeKey(`base-9000-disk-0/vm-${id}-disk-0`, 'ceph')).toBe(volumeKey(`ceph:vm-${id}-disk-0`));
    }),
  );
});
