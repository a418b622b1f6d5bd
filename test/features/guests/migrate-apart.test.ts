// @module-tag slow
import { expect, test } from 'vitest';
import { type Lab, startLab } from '../../support/lab.ts';

const DNS = { vmid: 'tag:dns', timeout: 600 };
const APART = { ...DNS, apart: ['tag:dns'] };

/** Two name servers, while ash has by far the most free memory. */
async function dnsLab(nodes = ['elm', 'oak']) {
  const lab = await startLab();
  lab.sim.removeGuest(210);
  for (const [index, node] of nodes.entries()) {
    const config = { tags: 'dns' };
    lab.sim.addGuest({ vmid: 301 + index, name: `ns${index + 1}`, node, kind: 'lxc', state: 'running', config });
  }
  for (const node of ['oak', 'elm']) lab.sim.node(node).memoryUsed = 60 * 2 ** 30;
  lab.sim.refreshResources();
  return lab;
}

const places = ({ sim }: Lab) => [sim.guest(301).node, sim.guest(302).node];

/** Makes the call, and tells whether the two were ever down together or on one node. */
async function watch(lab: Lab, tool: string, args: Record<string, unknown>) {
  const seen = { bothDown: false, together: false };
  const over = new AbortController();
  const watching = (async () => {
    for (;;) {
      seen.bothDown ||= [301, 302].every((vmid) => lab.sim.guest(vmid).state !== 'running');
      seen.together ||= new Set(places(lab)).size === 1;
      await lab.clock.sleep(200, over.signal);
    }
  })().catch(() => {});
  const reply = await lab.call(tool, args);
  over.abort();
  await watching;
  return { ...reply, ...seen };
}

test('a set neither meets nor restarts together, on the way out and back', async () => {
  const lab = await dnsLab();
  const out = await watch(lab, 'pve_migrate', { ...APART, parallel: 8 });
  expect(out).toMatchObject({ data: { status: 'done' }, bothDown: false, together: false });
  expect(places(lab)).toEqual(['ash', 'elm']);
  const back = await watch(lab, 'pve_undo', { change: out.data.change, timeout: 600 });
  expect(back).toMatchObject({ failed: false, bothDown: false, together: false });
  expect(places(lab)).toEqual(['elm', 'oak']);
});

test('a drain restarts a set in turn, and its undo says that they share the node again', async () => {
  const lab = await dnsLab(['elm', 'elm']);
  const out = await watch(lab, 'pve_drain', { node: 'elm', apart: ['tag:dns'], timeout: 600 });
  expect([out.data.status, out.bothDown, places(lab).sort()]).toEqual(['done', false, ['ash', 'oak']]);
  const back = await watch(lab, 'pve_undo', { change: out.data.change, timeout: 600 });
  expect([back.bothDown, places(lab)]).toEqual([false, ['elm', 'elm']]);
  expect(back.text).toContain('ends with this undo, since its guests shared elm before the change');
});

test('without apart, guests with a common tag are spread and restart in turn', async () => {
  const lab = await dnsLab(['elm', 'elm']);
  expect((await watch(lab, 'pve_migrate', DNS)).bothDown).toBe(false);
  expect(places(lab).sort()).toEqual(['ash', 'oak']);
});

test.each([
  ['pve_migrate', DNS],
  ['pve_drain', { node: 'elm', timeout: 600 }],
])('%s and its undo restart containers with a common tag in turn', async (tool, args) => {
  const lab = await dnsLab(['elm', 'elm']);
  const out = await watch(lab, tool, args);
  const back = await watch(lab, 'pve_undo', { change: out.data.change, timeout: 600 });
  expect([out.bothDown, back.bothDown, places(lab)]).toEqual([false, false, ['elm', 'elm']]);
});

test('a named target gathers them with a warning, and only parallel restarts them together', async () => {
  for (const parallel of [undefined, 2]) {
    const lab = await dnsLab();
    const { text, bothDown } = await watch(lab, 'pve_migrate', { ...DNS, target: 'ash', parallel });
    expect([bothDown, places(lab)]).toEqual([parallel === 2, ['ash', 'ash']]);
    expect(text).toMatch(/ns1 \(301\), ns2 \(302\) have the tag dns .* on ash.*give apart "tag:dns"/);
  }
});

test('parallel 1 moves one guest at a time', async () => {
  const lab = await dnsLab();
  expect((await watch(lab, 'pve_migrate', { ...DNS, target: 'ash', parallel: 1 })).bothDown).toBe(false);
});

test.each([
  [{ ...APART, target: 'ash' }, /^invalid_input: .*cannot all go to ash/],
  [{ ...APART, vmid: 301, target: 'oak' }, /^conflict: .*keeps it away from ns2/],
  [{ ...DNS, apart: ['tag:dsn'] }, /^not_found: no guest matches apart/],
  [{ ...DNS, parallel: 17 }, /^invalid_input/],
])('%o is refused before any write', async (args, reason) => {
  const lab = await dnsLab();
  expect(await lab.error('pve_migrate', args)).toMatch(reason);
  expect(lab.writes()).toEqual([]);
});

test('a member does not take the node that another failed to leave', async () => {
  const lab = await dnsLab();
  lab.sim.fault({ method: 'POST', path: /301\/migrate$/, effect: { status: 500, reason: 'planted fault' } });
  expect(await lab.error('pve_migrate', APART)).toMatch(/ns2 \(302\) stays on oak.*ns1 \(301\), which is now on elm/);
  expect(places(lab)).toEqual(['elm', 'oak']);
});

test('a member is not restarted while another has gone down', async () => {
  const lab = await dnsLab(['elm', 'elm']);
  const crash = () => void Object.assign(lab.sim.guest(301), { state: 'stopped' });
  lab.sim.fault({ method: 'POST', path: /301\/migrate$/, before: crash });
  expect((await lab.call('pve_migrate', APART)).text).toContain('forbids its restart while ns1 (301) is stopped');
  expect(lab.writes(/302/)).toEqual([]);
});

test('an undo does not bring a guest to a member that has moved there since', async () => {
  const lab = await dnsLab();
  const { change } = await lab.ok('pve_migrate', { ...APART, vmid: 301 });
  await lab.ok('pve_migrate', { vmid: 302, target: 'elm' });
  expect(await lab.error('pve_undo', { change })).toMatch(
    /^conflict: nothing was undone.*ns2 \(302\), which is now on elm/,
  );
  expect(places(lab)).toEqual(['ash', 'elm']);
});
