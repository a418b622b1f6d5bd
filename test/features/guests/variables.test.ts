import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keepingVariables } from '../../../src/cluster/guests/variables.ts';
import { withHiddenVariables } from '../../../src/guard/hidden-variables.ts';
import { startLab } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

const HAD = 'PATH=/bin\0DB=hunter22';

async function withVariables(env = HAD, options = {}) {
  const lab = await startLab({ version: 9, ...options });
  lab.sim.addGuest({ vmid: 777, kind: 'lxc', name: 'app', node: 'oak', config: { env } });
  const edit = (text: string) => lab.call('pve_configure', { vmid: '777', set: { env: text } });
  return { ...lab, edit, env: () => lab.sim.guest(777).config.env };
}

test("merged variables hold each of the caller's, however they were separated", () => {
  const variables = fc.dictionary(fc.stringMatching(/^[A-C]{1,2}$/), fc.stringMatching(/^[a-z =,:#]*$/));
  const lines = (given: object) => Object.entries(given).map((pair) => pair.join('='));
  fc.assert(
    fc.property(variables, variables, fc.constantFrom('\0', '\n', '\r\n', '\\0'), (had, given, separator) => {
      fc.pre(lines(given).length > 0);
      const request = keepingVariables({ method: 'PUT', path: '/', params: { env: lines(given).join(separator) } });
      const { params } = withHiddenVariables(request, { env: lines(had).join('\0') });
      expect(params?.env).toBe(lines({ ...had, ...given }).join('\0'));
    }),
  );
});

test.each([
  ['TZ=UTC', `${HAD}\0TZ=UTC`],
  ['export PATH=/sbin\r\nTZ=UTC\n', 'PATH=/sbin\0DB=hunter22\0TZ=UTC'],
  ['-PATH', 'DB=hunter22'],
])('pve_configure with env %j keeps the other variables, and shows none', async (given, after) => {
  const { edit, env, stateDir } = await withVariables();
  const { text } = await edit(given);
  expect(text).toMatch(/^done/);
  expect(text).not.toContain('not what this call wrote');
  expect(env()).toBe(after);
  expect(text + allStored(stateDir)).not.toContain('hunter22');
});

test.each([
  [HAD, '-db', /no variable "db"/],
  [HAD, '-PATH\n-DB', /Unset env/],
  [HAD, '# none', /names no variable/],
  [HAD, 'A=1\n-A', /both sets and removes A/],
  [HAD, '[redacted]\0A=1', /entry 1/],
  [HAD, 'A=[redacted]', /stands for a value that was hidden/],
  ['discovery.type=hunter22', 'A=1', /cannot write back.*discovery\.type/],
])('with %j, env %j is refused', async (had, given, why) => {
  const { edit, writes } = await withVariables(had);
  const { text } = await edit(given);
  expect(text).toMatch(why);
  expect(text).not.toContain('hunter22');
  expect(writes()).toEqual([]);
});

test('an edit whose reply is lost is found to be done', async () => {
  const { edit, sim, writes } = await withVariables();
  sim.fault({ method: 'PUT', path: /config$/, effect: 'drop-reply' });
  expect((await edit('TZ=UTC')).text).toMatch(/^done/);
  expect(writes()).toHaveLength(1);
});

test.each([{ unset: ['env'] }, { set: { env: '' } }])('%j asks before it deletes all variables', async (args) => {
  const { call, env } = await withVariables();
  expect((await call('pve_configure', { vmid: '777', ...args })).text).toContain('hidden environment variables');
  expect(env()).toBe(HAD);
});

test('pve_api cannot have the hidden variables put into a request', async () => {
  const { error, writes } = await withVariables();
  const args = { method: 'PUT', path: '/nodes/oak/lxc/777/config', params: { env: '[redacted]\0A=1' } };
  expect(await error('pve_api', args)).toMatch(/stands for a value that was hidden/);
  expect(writes()).toEqual([]);
});

test("a system container takes variables by the line too, and a template's copy keeps its own", async () => {
  const { ok, sim } = await withVariables();
  const image = 'debian-12-standard_12.7-1_amd64.tar.zst';
  const { vmid } = await ok('pve_create_guest', { type: 'container', name: 'b', image, config: { env: 'A=1\nB=2' } });
  expect(sim.guest(vmid).config.env).toBe('A=1\0B=2');
  sim.guest(9100).config.env = HAD;
  const { results } = await ok('pve_provision', { from: '9100', name: 'c', config: { env: 'A=1' } });
  expect(sim.guest(results[0].vmid).config.env).toBe(`${HAD}\0A=1`);
});
