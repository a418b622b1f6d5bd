import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { cidataIsos, filesOf } from '../support/cidata.ts';
import { startShellLab } from '../support/command-line.ts';
import { scratchFolder } from '../support/lab.ts';

const TEXT = '#cloud-config\nruncmd:\n  - echo grüß dich\n';
const WINDOWS = `\ufeff${TEXT.replaceAll('\n', '\r\n')}`;

function saved(content: string | Buffer) {
  const file = join(scratchFolder(), 'My Data.yaml');
  writeFileSync(file, content);
  return file;
}

/** Without an agent the ISO stays, so that it can be read. */
const provision = (name: string, userData: string) => [
  ...`provision --from 9000 --name ${name} --node oak --config {"agent":0} --user-data`.split(' '),
  userData,
];

test('--user-data takes a file as editors save it, stdin, or the text', { tags: 'slow' }, async () => {
  const { run, sim } = await startShellLab();
  const given = [saved(WINDOWS), `@${saved(Buffer.from(WINDOWS, 'utf16le'))}`, '-', 'runcmd: [echo grüß dich]'];
  for (const [index, value] of given.entries())
    expect(await run(provision(`vm${index}`, value), { input: TEXT })).toMatchObject({ code: 0 });
  const commands = cidataIsos(sim).map(({ bytes }) => bytes && parse(filesOf(bytes)['user-data'] ?? '').runcmd);
  expect(commands).toEqual(given.map(() => ['echo grüß dich']));
});

test('--user-data names what is wrong with a file, and makes nothing', { tags: 'slow' }, async () => {
  const { run, writes } = await startShellLab();
  for (const [value, why] of [
    [join(scratchFolder(), 'missing.yaml'), /takes a file.*missing\.yaml/],
    ['', /is empty/],
    [saved('\ufeff\r\n'), /Data\.yaml is empty/],
    [saved(Buffer.from(TEXT, 'latin1')), /is not UTF-8/],
    [saved('ü'.repeat(3 * 2 ** 20)), /larger than 1 MiB/],
  ] as const)
    expect((await run(provision('vm', value))).stderr).toMatch(why);
  expect(writes()).toEqual([]);
});
