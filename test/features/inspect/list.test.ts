import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const ids = ({ items }: { items: { vmid: number }[] }) => items.map(({ vmid }) => vmid);

describe.each(VERSIONS)('pve_list on Proxmox VE %i', (version) => {
  test('lists guests and templates, with units in the text and numbers in the data', async () => {
    const { call } = await startLab({ version });
    const { data, text } = await call('pve_list');
    expect(ids(data)).toEqual([120, 130, 210, 9000, 9100]);
    expect(data.items[0]).toMatchObject({
      name: 'web-a',
      node: 'oak',
      type: 'vm',
      state: 'running',
      maxmem: 2 ** 31,
      tags: ['prod', 'web'],
    });
    expect(data.items[4]).toMatchObject({ type: 'container', template: true, state: 'stopped' });
    expect(text).toMatch(/^vmid\tname\tnode\ttype\tstate.*\n120\tweb-a\toak\tvm\trunning\t.*\t2G\t20G\t.*total 5$/s);
  });

  test('lists nodes', async () => {
    const { ok } = await startLab({ version });
    const online = { state: 'online', maxmem: expect.any(Number) };
    expect(await ok('pve_list', { kind: 'nodes' })).toMatchObject({
      total: 3,
      items: ['ash', 'elm', 'oak'].map((node) => ({ node, ...online })),
    });
  });
});

test('empty optionals are absent', async () => {
  const { ok } = await startLab();
  expect(await ok('pve_list', { kind: null, select: '', node: '', limit: 0, fields: [] })).toEqual(
    await ok('pve_list'),
  );
});

test.each([
  [{ select: 'tag:prod !node:ash' }, [120]],
  [{ select: 'type:template; vmid:200-299' }, [210, 9000, 9100]],
  [{ select: 'name:*-A type:vm' }, [120, 130]],
  [{ node: 'elm' }, [210]],
  [{ storage: 'ceph' }, [130]],
  [{ select: '!storage:local-*' }, [130]],
  [{ where: 'maxmem >= 2G state=running,paused tags!=db' }, [120]],
  [{ where: 'ostype=debian', fields: ['ostype'] }, [210, 9100]],
  [{ where: 'memory>1G', fields: ['memory'] }, [120, 130, 9000]],
  [{ where: 'memory=2G', fields: ['memory'] }, [120, 130, 9000]],
  [{ where: 'memory<1024 swap=512M', fields: ['memory', 'swap'] }, [210, 9100]],
  [{ sort: 'memory', fields: ['memory'] }, [210, 9100, 120, 130, 9000]],
  [{ sort: '-maxmem', limit: 3 }, [120, 130, 9000]],
  [{ sort: 'name', offset: 3 }, [9000, 120]],
  [{ sort: '-cores', fields: 'cores', limit: 2, offset: 3 }, [210, 9100]],
])('%o', async (args, expected) => {
  const { ok } = await startLab();
  expect(ids(await ok('pve_list', args))).toEqual(expected);
});

test.each([
  [{ select: 'tags:web' }, /^invalid_input: .*Did you mean tag/],
  [{ select: 'tag=web' }, /^invalid_input: .*not key:value/],
  [{ sort: 'memory' }, /^invalid_input: cannot sort by "memory"; the fields are .*mem/],
  [{ where: 'ram>1G' }, /^invalid_input: cannot filter by "ram"; the fields are/],
  [{ kind: 'snapshots', where: 'age>30' }, /^invalid_input: .*such as 24h or 30d/],
  [{ kind: 'tasks', where: 'failed' }, /^invalid_input: .*not a column, one of/],
  [{ kind: 'tasks', storage: 'nas' }, /^invalid_input: .*Omit storage/],
  [{ kind: 'images', storage: 'nass' }, /^not_found: .*Did you mean nas/],
  [{ select: 'backup_age:7d' }, /^invalid_input: .*such as >48h/],
  [{ node: 'pine' }, /^not_found: .*ash, elm, oak/],
  [{ kind: 'nodes', select: 'tag:a' }, /^invalid_input: select picks guests/],
])('refuses %o', async (args, message) => {
  expect(await (await startLab()).error('pve_list', args)).toMatch(message);
});

test('adds config keys and addresses, and names the guests that gave none', async () => {
  const { ok, sim } = await startLab();
  sim.guest(130).agent.installed = false;
  const { items, warnings } = await ok('pve_list', { select: 'state:running', fields: ['ostype', 'addresses'] });
  expect(items).toMatchObject([
    { ostype: 'l26', addresses: [sim.guest(120).lease] },
    { ostype: 'l26' },
    { ostype: 'debian', addresses: [sim.guest(210).lease] },
  ]);
  expect(items[1].addresses).toBeUndefined();
  expect(warnings).toEqual([expect.stringMatching(/1 guest \(130\).*agent is not running/)]);
});

test('2,000 guests are cut to size, and paging reaches each once', { tags: 'slow' }, async () => {
  const { ok, sim } = await startLab({ extraGuests: 1995 });
  let page = await ok('pve_list', { limit: 5000 });
  expect(page).toMatchObject({
    total: 2000,
    next_offset: page.items.length,
    warnings: [expect.stringContaining(`offset ${page.items.length}`)],
  });
  const seen = ids(page);
  while (page.next_offset) {
    page = await ok('pve_list', { limit: 5000, offset: page.next_offset });
    seen.push(...ids(page));
  }
  expect(seen).toEqual([...sim.guests.keys()].sort((a, b) => a - b));
});

test('a dead node is a named gap', async () => {
  const { ok, error, sim } = await startLab();
  sim.setNodeOnline('ash', false);
  const { items, warnings } = await ok('pve_list');
  expect(items[1]).toEqual({ vmid: 130, node: 'ash', type: 'vm', state: 'unknown', tags: ['db', 'prod'] });
  expect(warnings).toEqual([expect.stringContaining('node ash is offline')]);
  expect(await ok('pve_guest', { vmid: 'web-a' })).toMatchObject({ vmid: 120 });
  expect(await error('pve_guest', { vmid: 'db-a' })).toMatch(/^not_found: .*may be on.*ash/);
  expect(await error('pve_guest', { vmid: 130 })).toMatch(/^unreachable: .*ash, which is offline/);
  expect((await ok('pve_list', { select: '!state:running' })).warnings).toContainEqual(
    expect.stringContaining('130 on ash'),
  );
  expect((await ok('pve_list', { kind: 'nodes' })).items[0]).toEqual({ node: 'ash', state: 'offline' });
});

test('a token without an ACL is told why it sees nothing', async () => {
  const { sim, connect } = await startLab();
  const { ok, error } = await connect({ env: tokenEnv(sim, {}) });
  const remedy =
    /may see nothing.*privilege-separated.*pveum acl modify \/vms --tokens 'ops@pve!limited' --roles PVEAuditor/;
  expect(await ok('pve_list')).toMatchObject({ total: 0, warnings: [expect.stringMatching(remedy)] });
  expect(await error('pve_guest', { vmid: 'web-a' })).toMatch(remedy);
  expect(await error('pve_guest', { vmid: 120 })).toMatch(/^forbidden: guest 120 exists.*VM\.Audit/);
  expect((await ok('pve_list', { kind: 'nodes' })).warnings).toEqual([expect.stringContaining('Sys.Audit')]);
});

test('shows our own changes at once, also in another process and on a recycled id', async () => {
  const { ok, sim, connect } = await startLab();
  sim.addGuest({ vmid: 100, name: 'old-guest', node: 'oak', state: 'running' });
  sim.refreshResources();
  sim.removeGuest(100);
  await ok('pve_clone', { vmid: 9000, name: 'new-guest' });
  await ok('pve_power', { vmid: 210, action: 'stop' });
  const other = await connect();
  expect((await other.ok('pve_list', { select: 'vmid:100,210' })).items).toMatchObject([
    { name: 'new-guest', state: 'stopped' },
    { state: 'stopped' },
  ]);
});

test("config keys keep Proxmox's units, while a node's swap is in bytes", async () => {
  const { call } = await startLab();
  const { text } = await call('pve_list', { select: 'vmid:210', fields: ['memory', 'swap'] });
  expect(text).toMatch(/\tmemory\tswap\n.*\t512\t512\n/);
  expect((await call('pve_status', { node: 'oak' })).text).toMatch(/\tswap\tmaxswap\n.*\t0B\t8G\n/);
});
