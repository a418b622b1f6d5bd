import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseChecklist, parseConfigs, parseProbes, parseSnapshotVolumes } from '../../src/pve/node-commands/output.ts';
import { parseUpgrade } from '../../src/pve/node-commands/upgrade-output.ts';

const SUMMARY = '= SUMMARY =\n\nTOTAL:    9\n\x1b[32mPASSED:   6\n\x1b[0mSKIPPED:  1\n';
const words = fc.array(fc.stringMatching(/^[a-z'/.]{1,8}$/), { minLength: 1, maxLength: 6 });

test('a finding of pve8to9 has its further lines, but no colours and no lines of progress', () => {
  const output = `Checking for package updates..\n\x1b[33mWARN: updates are available:\n  a, b\n\x1b[0m\nChecking running kernel version..\nINFO: x\n  y\n\x1b[1;31mFAIL: too old\n\x1b[0m\n${SUMMARY}`;
  expect(parseChecklist(output)).toEqual({
    passed: 6,
    findings: [
      { level: 'warning', text: 'updates are available: a, b' },
      { level: 'failure', text: 'too old' },
    ],
  });
});

test('every failure of pve8to9 is found, and output without a summary is no result', () => {
  const finding = fc.tuple(fc.constantFrom('FAIL', 'PASS', 'SKIP', 'INFO'), words);
  fc.assert(
    fc.property(fc.array(finding), (findings) => {
      const output = findings.map(([level, text]) => `${level}: ${text.join('\n\t')}\n`).join('');
      const failures = findings.flatMap(([level, text]) => (level === 'FAIL' ? text.join(' ') : []));
      expect(parseChecklist(output + SUMMARY)?.findings.map(({ text }) => text)).toEqual(failures);
      expect(parseChecklist(output)).toBeUndefined();
    }),
  );
});

test('the packages before and after an upgrade give its changes', () => {
  const version = fc.option(fc.stringMatching(/^\d[\w.:~+-]{0,9}$/), { nil: undefined });
  const change = fc.record({ name: fc.stringMatching(/^[a-z][a-z0-9.+-]{1,9}$/), from: version, to: version });
  const changes = fc.uniqueArray(
    change.filter(({ from, to }) => from !== to),
    { selector: ({ name }) => name },
  );
  fc.assert(
    fc.property(changes, (made) => {
      const lines = made.flatMap(({ name, from, to }) => [
        from && `before ${name} ${from}`,
        to && `after ${name} ${to}`,
      ]);
      const found = parseUpgrade([...lines, 'state done'].join('\n'))?.changes;
      expect(new Set(found)).toEqual(new Set(made.map((each) => ({ ...each }))));
    }),
  );
});

test('a package that dpkg left unfinished is not reported as removed', () => {
  expect(parseUpgrade('before tool:amd64 1\nstate failed\nunfinished tool\nerror state done')).toMatchObject({
    state: 'failed',
    changes: [],
  });
});

test('an address without a result of its own is unknown, never silent', () => {
  fc.assert(
    fc.property(fc.ipV4(), fc.string(), (address, noise) => {
      expect(parseProbes(`${noise}\nsilent ${address}0`, [address])).toMatchObject([{ verdict: 'unknown' }]);
    }),
  );
});

test('settings stay with their guest, and keep their values', () => {
  const value = fc.stringMatching(/^[!-~]([ -~]{0,20}[!-~])?$/);
  const config = fc.dictionary(fc.stringMatching(/^[a-z]{2,6}\d?$/), value, { noNullPrototype: true });
  fc.assert(
    fc.property(fc.array(config), (configs) => {
      const lines = configs.flatMap((each, index) => [
        `guest lxc/${100 + index}.conf`,
        ...Object.entries(each).map(([key, text]) => `setting ${key}: ${text}`),
        'guest lxc/copy.conf',
        'setting stray: 1',
      ]);
      expect([...parseConfigs(lines.join('\n'))]).toEqual(configs.map((each, index) => [100 + index, each]));
    }),
  );
});

test('volumes stay with their snapshot and their guest', () => {
  const volumes = fc.array(fc.stringMatching(/^[a-z]{2,6}:vm-\d{3}-disk-\d$/));
  const snapshots = fc.dictionary(fc.stringMatching(/^s[\w-]{1,8}$/), volumes).map((each) => Object.entries(each));
  fc.assert(
    fc.property(fc.array(snapshots), (guests) => {
      const lines = guests.flatMap((each, index) => [
        `guest qemu-server/${100 + index}.conf`,
        ...each.flatMap(([name, ids]) => [`section ${name}`, ...ids.map((id) => `volume scsi0: ${id},size=1G`)]),
        'section special:cloudinit',
        'volume scsi0: stray:disk',
      ]);
      expect([...parseSnapshotVolumes(lines.join('\n')).values()].map((each) => [...each])).toEqual(guests);
    }),
  );
});
