import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const recipes = readFileSync('docs/recipes.md', 'utf8')
  .split(/^## /m)
  .slice(1)
  .map((section) => ({ title: section.split('\n')[0] ?? '', calls: [...section.matchAll(/^(pve_\w+) (\{.*\})$/gm)] }));

const paths = (lab: Lab) => lab.writes().map(({ method, path }) => `${method} ${path}`);
const unchanged = (lab: Lab) => expect(paths(lab).filter((path) => !path.endsWith('/agent/ping'))).toEqual([]);
const cameAndWent = (lab: Lab) =>
  expect([paths(lab).at(-1), lab.sim.guests.size]).toEqual([expect.stringMatching(/^DELETE .*\/100$/), 5]);

/** What each recipe must leave behind, in the order of the page. */
const END_STATES: ((lab: Lab) => void)[] = [
  unchanged,
  cameAndWent,
  unchanged,
  ({ sim }) =>
    expect(sim.guest(120).config).toMatchObject({
      cores: 4,
      net0: expect.stringContaining('tag=30'),
      scsi0: expect.stringContaining('30G'),
    }),
  (lab) =>
    expect([lab.writes(/rollback$/).length, lab.sim.guest(120).state, lab.sim.guest(130).executed]).toEqual([
      1,
      'running',
      [],
    ]),
  ({ sim }) => expect(new Set(sim.storage('nas').files.map(({ vmid }) => vmid))).toEqual(new Set([120, 130, 210])),
  cameAndWent,
  ({ sim }) => expect(sim.guest(100).config).toMatchObject({ name: 'tpl-13', template: 1 }),
  (lab) =>
    expect([lab.writes(/elm\/status$/).length, lab.sim.guest(210)]).toMatchObject([
      1,
      { node: 'elm', state: 'running' },
    ]),
  (lab) => expect(lab.writes()).toMatchObject([{ status: 200, params: { dport: '443', enable: 1 } }]),
];

test('docs/recipes.md has ten recipes', () => {
  expect(recipes).toHaveLength(END_STATES.length);
});

test.each(recipes.map((recipe, index) => ({ ...recipe, index })))('$title', async ({ calls, index }) => {
  const lab = await startLab();
  let change: string | undefined;
  for (const [, tool = '', args = ''] of calls) {
    const { data, text } = await lab.confirmed(tool, JSON.parse(args.replace('CHANGE', change ?? '')));
    expect(data?.status, text).toMatch(/^(done|partial)$/);
    change ??= data.change;
  }
  END_STATES[index]?.(lab);
});
