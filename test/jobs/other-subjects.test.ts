import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import type { Context } from '../../src/cluster/context.ts';
import { counts, fanOut, outcomeShape, type SubjectKind, summarise } from '../../src/jobs/fan-out.ts';
import type { Job } from '../../src/jobs/job.ts';
import { defineReverser } from '../../src/jobs/reverser.ts';
import { write } from '../../src/jobs/write.ts';
import { path } from '../../src/pve/request.ts';
import { ENTRIES } from '../../src/service/entries.ts';
import { entryOf, type ToolEntry } from '../../src/service/entry.ts';
import { defineChange } from '../../src/toolkit/define-change.ts';
import { defineView } from '../../src/toolkit/view.ts';
import { startLab } from '../support/lab.ts';

const nodeResult = z.looseObject({ node: z.string(), ...outcomeShape });
const NODES: SubjectKind<{ node: string }> = {
  noun: 'node',
  result: nodeResult,
  key: ({ node }) => node,
  label: ({ node }) => `node ${node}`,
};

const edit = z.object({ node: z.string(), from: z.string(), to: z.string() });
type Edit = z.infer<typeof edit>;

const optionsOf = (node: string) => path`/nodes/${node}/firewall/options`;
const requestOf = ({ node, to }: Edit) => ({
  method: 'PUT' as const,
  path: optionsOf(node),
  params: { log_level_in: to },
});
const stepOf = (each: Edit) => ({ action: `log ${each.to} on ${each.node}`, request: requestOf(each) });
const readLevel = async ({ api }: Context, node: string) =>
  (await api.get(optionsOf(node), z.object({ log_level_in: z.string().default('nolog') }))).log_level_in;

async function setLevel(each: Edit, job: Job) {
  const { node, from, to } = each;
  const { action, request } = stepOf(each);
  const tookEffect = async () => (await readLevel(job, node)) === to;
  await write(job, 'level', { request, doing: action, did: action, tookEffect });
  job.undoable('level', { by: 'log_level', node, from: to, to: from });
  return { node, level: to };
}

/** Sets how much the firewalls of several nodes log. */
const logLevelTool = defineChange({
  name: 'pve_log_level',
  title: 'Set the log level',
  description: 'Set the log level of node firewalls.',
  privileges: { main: { node: ['Sys.Modify', 'Sys.Audit'] } },
  effects: ['write'],
  consequences: ['creates'],
  parameters: { nodes: z.array(z.string()), level: z.string(), stop_on_failure: z.boolean().optional() },
  operation: {
    work: z.object({ edits: z.array(edit), stopOnFailure: z.boolean().optional() }),
    async plan({ nodes, level, stop_on_failure }, context) {
      const edits = await Promise.all(
        nodes.map(async (node) => ({ node, from: await readLevel(context, node), to: level })),
      );
      return { work: { edits, stopOnFailure: stop_on_failure }, steps: edits.map(stepOf) };
    },
    async apply({ edits, stopOnFailure }, job) {
      const items = edits.map((each) => ({ subject: { node: each.node }, apply: (part: Job) => setLevel(each, part) }));
      return summarise(NODES, await fanOut(job, NODES, items, { parallel: 1, stopOnFailure }));
    },
  },
  reverser: defineReverser({
    note: edit,
    find: ({ node }, context) => readLevel(context, node),
    label: (note) => NODES.label(note),
    drift: async (level, { from }) => (level === from ? undefined : `it now logs ${level}`),
    work: edit,
    plan: async (_, note) => ({ work: note, steps: [stepOf(note)] }),
    apply: setLevel,
  }),
  view: defineView(z.object({ counts, results: z.array(nodeResult) }), {
    blocks: ({ results }) => results.map(({ node, status }) => `${node}: ${status}`),
  }),
});

const ALL = { nodes: ['oak', 'elm', 'ash'], level: 'info' };
const REFUSED = { status: 500, reason: 'disk is read-only' };

/** Lists the tool as the catalog would. Gives the function that takes it off the list again. */
function listTool() {
  const [entries, entry] = [ENTRIES as ToolEntry[], entryOf(logLevelTool)];
  const unlist = () => {
    if (entries.includes(entry)) entries.splice(entries.indexOf(entry), 1);
  };
  entries.push(entry);
  onTestFinished(unlist);
  return unlist;
}

async function labWithTool() {
  const unlist = listTool();
  const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
  const levelOf = (node: string) => lab.sim.node(node).firewall.log_level_in ?? 'nolog';
  return { ...lab, unlist, levels: () => ALL.nodes.map(levelOf) };
}

test('a change to several nodes is counted, listed as undoable, and undone in reverse order', async () => {
  const { ok, levels } = await labWithTool();
  const { change, ...result } = await ok('pve_log_level', ALL);
  expect(result).toMatchObject({
    status: 'done',
    counts: { done: 3, failed: 0, skipped: 0 },
    results: ALL.nodes.map((node) => ({ node, status: 'done', level: 'info' })),
  });
  expect(levels()).toEqual(['info', 'info', 'info']);
  expect((await ok('pve_list', { kind: 'changes' })).items).toMatchObject([{ change, undoable: true }]);

  expect(await ok('pve_undo', { change })).toMatchObject({
    status: 'done',
    undone: ['log nolog on ash', 'log nolog on elm', 'log nolog on oak'],
    results: [],
  });
  expect(levels()).toEqual(['nolog', 'nolog', 'nolog']);
});

test('a failed node stops the rest if asked, and undo reverts only the node that was changed', async () => {
  const { call, ok, sim, levels } = await labWithTool();
  sim.fault({ method: 'PUT', path: /elm/, effect: REFUSED });
  const { data } = await call('pve_log_level', { ...ALL, stop_on_failure: true });
  expect(data).toMatchObject({
    status: 'partial',
    results: [
      { node: 'elm', status: 'failed', error: expect.stringContaining(REFUSED.reason) },
      { node: 'ash', status: 'skipped' },
      { node: 'oak', status: 'done' },
    ],
  });
  expect(levels()).toEqual(['info', 'nolog', 'nolog']);
  expect(await ok('pve_undo', { change: data.change })).toMatchObject({ undone: ['log nolog on oak'] });
  expect(levels()).toEqual(['nolog', 'nolog', 'nolog']);
});

test('a call in which every node fails names each', async () => {
  const { error, sim } = await labWithTool();
  sim.fault({ method: 'PUT', path: /firewall/, effect: REFUSED, times: 3 });
  expect(await error('pve_log_level', ALL)).toMatch(
    /no node succeeded: 3 failed, 0 skipped\.\nnode oak: .*\nnode elm: /,
  );
});

test('a job on nodes is resumed by another server, and writes to each node once', async () => {
  const { ok, stop, connect, sim, levels, writes } = await labWithTool();
  const stopped = new Promise((resolve) =>
    sim.fault({ method: 'PUT', path: /elm/, before: () => resolve(stop()), effect: 'drop-reply' }),
  );
  await ok('pve_log_level', ALL).catch(() => 'cut off');
  await stopped;
  expect(levels()).toEqual(['info', 'info', 'nolog']);

  expect(await (await connect()).ok('pve_log_level', ALL)).toMatchObject({ status: 'done', counts: { done: 3 } });
  expect(writes().map((request) => request.path)).toEqual(ALL.nodes.map(optionsOf));
});

test('undo changes no node if one has changed since', async () => {
  const { ok, error, levels } = await labWithTool();
  const { change } = await ok('pve_log_level', ALL);
  await ok('pve_log_level', { nodes: ['oak'], level: 'debug' });
  expect(await error('pve_undo', { change })).toContain(
    `nothing was undone, since node oak has changed since change ${change}: it now logs debug.`,
  );
  expect(levels()).toEqual(['debug', 'info', 'info']);
});

test('undo of a step by a tool that this version lacks asks for a newer version', async () => {
  const { ok, error, unlist, levels } = await labWithTool();
  const { change } = await ok('pve_log_level', ALL);
  unlist();
  expect(await error('pve_undo', { change })).toContain('cannot undo a step with pve_log_level. Use a newer pve-mcp.');
  expect(levels()).toEqual(['info', 'info', 'info']);
});
