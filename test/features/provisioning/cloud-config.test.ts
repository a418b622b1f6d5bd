import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Failure } from '../../../src/core/errors.ts';
import { buildIso } from '../../../src/features/provisioning/provision/user-data/iso.ts';
import { parseUserData } from '../../../src/features/provisioning/provision/user-data/parse.ts';
import { filesOf } from '../../support/cidata.ts';

const merged = (text: string) => parseUserData(text).config?.with({ hostname: 'a' }) ?? '';
const read = (text: string) => parse(text, { version: '1.1' });

test.each([
  '#cloud-config\npackages: [git]\n',
  'packages: [git]',
  '\ufeff#cloud-config\r\npackages:\r\n  - git\r\n',
  '\n\n#cloud-config\npackages: [git]',
  '# cloud-config\npackages: [git] # a\ttab',
  '    #cloud-config\n    packages:\n      - git\n',
  '#cloud-config\n---\npackages: [git]\n...\n',
  '{"packages": ["git"]}',
  '&k packages: [git]',
  '<<: {packages: [git]}',
])('%j is the same cloud-config', (text) => {
  expect(merged(text)).toMatch(/^#cloud-config\n/);
  expect(read(merged(text))).toEqual({ hostname: 'a', packages: ['git'] });
});

test('the text is kept as it is, so each value keeps its meaning', () => {
  const body = 'a: &x {mode: 0644, on: yes, n: 1e3, t: 12:30}\nb: *x\nc: |+\n  x\tsecret\n\n';
  expect(merged(`#cloud-config\n${body}`)).toBe(`#cloud-config\nhostname: "a"\n${body}`);
  for (const empty of ['#cloud-config', '#cloud-config\n---\n', '{}'])
    expect(read(merged(empty))).toEqual({ hostname: 'a' });
});

test.each([
  ['runcmd: [a]\nx: 1\nruncmd: [hunter2]', /line 3, a key is given twice/],
  ['a:\thunter2', /line 1, it has a tab/],
  ['users:\n\u00a0\u00a0- hunter2', /line 2, it has a no-break space/],
  ['password: *hunter2', /alias has no anchor/],
  ['password: !hunter2', /unknown tag/],
  ['a: {{ hunter2 }}', /key is a list or a mapping/],
  ['runcmd:\n- ls\n- echo a: hunter2', /line 3, an item of runcmd is not text/],
  ['runcmd: hunter2', /must be a list/],
  ['write_files:\n- content: hunter2', /has no path/],
  ['a: 1\n---\nb: hunter2', /second document/],
  ['a: "hunter2', /closing quote/],
  ['```yaml\na: hunter2\n```', /line 1/],
  ['./hunter2.yaml', /not a path/],
  ['a: hunter2\0', /control character/],
  [`a: ${'['.repeat(5000)}`, /not valid cloud-config/],
  ['#'.repeat(2 ** 20 + 1), /larger than 1 MiB/],
])('malformed text %# is refused without being quoted', (text, why) => {
  expect(() => parseUserData(text)).toThrow(why);
  expect(() => parseUserData(text)).not.toThrow(/hunter2/);
});

test('scripts pass, other formats pass with a warning, and keys that would be ignored are told', () => {
  expect(parseUserData('\r\n#!/bin/sh\r\n\techo: {\r\n')).toEqual({ text: '#!/bin/sh\n\techo: {\n', warnings: [] });
  for (const text of ['## template: jinja\n#cloud-config\na: {{ v }}', 'Content-Type: multipart/mixed; boundary="b"\n'])
    expect(parseUserData(text)).toEqual({ text, warnings: [expect.stringContaining('unchecked')] });
  expect(String(parseUserData('runcmds: [a]\nnetwork: {}').warnings)).toMatch(/mean runcmd\?.*key network/);
});

test('merging adds to any document and changes nothing else', () => {
  const documents = fc.dictionary(fc.stringMatching(/^k[a-z]{1,5}$/), fc.jsonValue({ maxDepth: 2 }), {
    noNullPrototype: true,
  });
  fc.assert(
    fc.property(documents, fc.constantFrom('block', 'flow'), (values, collectionStyle) => {
      const text = stringify(values, { version: '1.1', collectionStyle });
      expect(read(merged(text))).toEqual({ ...read(text), hostname: 'a' });
    }),
    { seed: 1, numRuns: 150 },
  );
});

test('any text is refused with a reason, or merges', () => {
  const pieces = fc.constantFrom(...'a|b: |: |- |\n|\n|  |{|}|[|]|&x |*x|? |# |"|---|!!map |,'.split('|'));
  fc.assert(
    fc.property(fc.string({ unit: pieces, maxLength: 8 }), (text) => {
      let result: string;
      try {
        result = merged(text);
      } catch (error) {
        expect(error).toBeInstanceOf(Failure);
        return;
      }
      expect(read(result)).toEqual({ ...read(text), hostname: 'a' });
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test('an ISO gives back its files, whatever their sizes', () => {
  const texts = fc
    .tuple(fc.string({ unit: 'grapheme' }), fc.constantFrom(0, 1, 2048))
    .map(([text, n]) => text + 'x'.repeat(n));
  fc.assert(
    fc.property(fc.dictionary(fc.stringMatching(/^[a-z]{1,8}-data$/), texts, { maxKeys: 6 }), (files) => {
      expect(filesOf(buildIso('cidata', files))).toEqual(files);
    }),
    { seed: 1, numRuns: 40 },
  );
});
