import { describe, expect, test } from 'vitest';
import { type Lab, startLab, VERSIONS } from '../support/lab.ts';
import { startSshLab } from '../support/ssh.ts';
import { allStored } from '../support/state-files.ts';

const SECRET = 'Tr0ub4dor-and-3';
const KEY_BODY = 'b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ';
const KEY = `-----BEGIN OPENSSH PRIVATE KEY-----\n${KEY_BODY}\n${KEY_BODY}==\n-----END OPENSSH PRIVATE KEY-----`;
const NOTES = `**Password:** ${SECRET}\nShop database\n${KEY}\nCall Ann first.`;

function expectNoLeak({ echoed, stateDir }: Lab, replies: unknown) {
  const all = JSON.stringify([replies, echoed]) + allStored(stateDir);
  expect([SECRET, KEY_BODY].filter((secret) => all.includes(secret))).toEqual([]);
}

test.each(VERSIONS)('version %i: secrets in notes are hidden wherever notes are read', async (version) => {
  const lab = await startLab({ version });
  const { sim, call } = lab;
  for (const vmid of [120, 210]) sim.guest(vmid).config.description = NOTES;
  const changes = [
    await call('pve_snapshot', { vmid: 120, action: 'create', name: 'mon', description: NOTES }),
    await call('pve_backup', { vmid: 120, storage: 'nas', notes: `Password: ${SECRET}` }),
    await call('pve_api', { method: 'POST', path: '/pools', params: { poolid: 'shop', comment: `pw: ${SECRET}` } }),
  ];
  expect(changes.map(({ data }) => data?.status)).toEqual(['done', 'done', 'done']);
  const volume = sim.addBackup({ vmid: 120, storage: 'nas' });
  for (const [tool, args] of [
    ['pve_guest', { vmid: 120 }],
    ['pve_guest', { vmid: 210 }],
    ['pve_list', { fields: ['description'] }],
    ['pve_list', { kind: 'snapshots' }],
    ['pve_list', { kind: 'backups' }],
    ['pve_list', { kind: 'pools' }],
    ['pve_list', { kind: 'changes' }],
    ['pve_api', { path: '/nodes/elm/lxc/210/pending' }],
    ['pve_api', { path: '/nodes/oak/vzdump/extractconfig', params: { volume } }],
  ] as const) {
    const reply = await call(tool, args);
    expect(reply.text).toContain('[redacted]');
    expectNoLeak(lab, [changes, reply]);
  }
  expect((await call('pve_guest', { vmid: 120 })).text).toContain('Call Ann first.');
});

test("a container's raw environment is hidden, and its other raw settings are shown", async () => {
  const lab = await startLab();
  const lxc = [
    ['lxc.environment', `DSN=${SECRET}`],
    ['lxc.cap.drop', 'sys_time'],
  ];
  Object.assign(lab.sim.guest(210).config, { lxc });
  lab.sim.addSnapshot(210, 'mon');
  for (const [tool, args] of [
    ['pve_guest', { vmid: 210 }],
    ['pve_api', { path: '/nodes/elm/lxc/210/config' }],
    ['pve_api', { path: '/nodes/elm/lxc/210/config', params: { snapshot: 'mon' } }],
    ['pve_api', { path: '/nodes/elm/lxc/210/pending' }],
  ] as const) {
    const reply = await lab.call(tool, args);
    expect(reply.text).toMatch(/lxc\.environment\W+redacted.*sys_time/);
    expectNoLeak(lab, reply);
  }
});

const LONG = `echo ${'x'.repeat(80)}; echo root:${SECRET}${'y'.repeat(40)} | chpasswd`;

test.each([
  ['pve_agent_exec', { vmid: 120, command: ['true', `--password=${SECRET}`] }],
  ['pve_agent_exec', { vmid: 'tag:web', command: ['true', '--password', `é\\ ${SECRET}`] }],
  ['pve_agent_exec', { vmid: 210, command: ['env', `PGPASSWORD=${SECRET}`, 'true'] }],
  ['pve_agent_exec', { vmid: 120, command: ['sh', '-c', `true --password "a\\" ${SECRET}"`] }],
  ['pve_agent_exec', { vmid: 120, command: ['sh', '-c', LONG] }],
  ['pve_node_ssh', { node: 'oak', command: `export API_TOKEN=${SECRET}; true` }],
  ['pve_provision', { from: 9000, name: 'shop', run: `#!/bin/sh\nexport DB_PASSWORD=${SECRET}\ntrue` }],
  ['pve_provision', { from: 9000, name: 'shop', config: { description: NOTES } }],
  ['pve_create_guest', { type: 'vm', name: 'shop', config: { description: NOTES } }],
  ['pve_configure', { vmid: 210, set: { description: NOTES } }],
  [
    'pve_api',
    { method: 'POST', path: '/nodes/oak/qemu/120/agent/exec', params: { command: ['true', '--token', SECRET] } },
  ],
])('the secret in %s %j reaches its target, and nowhere else', async (tool, args) => {
  const lab = await startSshLab();
  lab.sim.guest(120).config.tags = 'web';
  const replies = [
    await lab.call(tool, { ...args, dry_run: true }),
    await lab.confirmed(tool, args),
    await lab.call('pve_list', { kind: 'changes' }),
  ];
  expect(replies.map(({ data, text }) => data?.status ?? text)).toEqual(['planned', 'done', 'done']);
  expect(JSON.stringify([lab.writes(), lab.ssh.calls()])).toContain(SECRET);
  expectNoLeak(lab, replies);
});

test('an encoded PowerShell command that holds a secret is not journalled', async () => {
  const lab = await startLab();
  lab.sim.guest(120).os = 'windows';
  await lab.ok('pve_agent_exec', { vmid: 120, command: ['net', 'user', 'Jörg', SECRET] });
  const encoded = [lab.writes(/exec$/)[0]?.params.command].flat().at(-1);
  expect(encoded).toMatch(/^[\w+/=]{200,}$/);
  expect(lab.echoed.join() + allStored(lab.stateDir)).not.toContain(encoded);
  expectNoLeak(lab, []);
});

test('a question hides the secret, shows the commands around it, and warns if one could be hidden', async () => {
  const questions: string[] = [];
  const person = (question: string) => (questions.push(question), { action: 'decline' as const });
  const lab = await startSshLab({ env: { PVE_CONFIRM: 'human' }, person });
  await lab.error('pve_node_ssh', { node: 'oak', command: `TOKEN=${SECRET}\necho one; echo two` });
  await lab.error('pve_node_ssh', { node: 'oak', command: 'TOKEN=a;true' });
  expect(questions[0]).toContain('"TOKEN=[redacted]\\necho one; echo two" as root');
  expect(questions.map((question) => question.includes('may run more than is shown'))).toEqual([false, true]);
  expectNoLeak(lab, questions);
});

test('a secret in an error is hidden', async () => {
  const lab = await startLab();
  lab.sim.fault({ method: 'POST', path: /snapshot$/, effect: { status: 500, reason: `hook: TOKEN=${SECRET} bad` } });
  const text = await lab.error('pve_snapshot', { vmid: 120, action: 'create', name: 'mon' });
  expect(text).toContain('TOKEN=[redacted] bad');
  expectNoLeak(lab, text);
});

test('output and file contents stay exact, also through pve_wait, pve_logs and pve_api', async () => {
  const { ok, sim, connect } = await startSshLab();
  const line = `Password: ${SECRET}`;
  sim.guest(120).config.tags = 'web';
  const one = await ok('pve_agent_exec', { vmid: 120, command: ['cat'], input_data: line });
  const many = await ok('pve_agent_exec', { vmid: 'tag:web', command: ['cat'], input_data: line });
  const node = await ok('pve_node_ssh', { node: 'oak', command: 'cat', input_data: line });
  await ok('pve_guest_file', { vmid: 120, path: '/tmp/a', action: 'write', content: line });
  const file = await ok('pve_guest_file', { vmid: 120, path: '/tmp/a' });
  const raw = await ok('pve_api', { path: '/nodes/oak/qemu/120/agent/file-read', params: { file: '/tmp/a' } });
  const later = await connect();
  for (const result of [one, many, node, file, raw]) {
    expect(JSON.stringify(result)).toContain(line);
    if (result.change) expect((await later.call('pve_wait', { handle: result.change })).text).toContain(line);
  }
  expect((await later.ok('pve_logs', { handle: one.change })).lines).toEqual([line]);
});

describe.each([120, 210])('the notes of guest %i, which hold secrets,', (vmid) => {
  async function withNotes(notes = NOTES) {
    const lab = await startLab();
    lab.sim.guest(vmid).config.description = notes;
    const shown: string = (await lab.ok('pve_guest', { vmid })).config.description.trimEnd();
    return { ...lab, shown, stored: () => String(lab.sim.guest(vmid).config.description).trimEnd() };
  }

  test('keep them when the text around them is edited', async () => {
    const lab = await withNotes();
    const result = await lab.ok('pve_configure', { vmid, set: { description: lab.shown.replace('Ann', 'Bob') } });
    expect(lab.stored()).toBe(NOTES.replace('Ann', 'Bob'));
    const path = vmid === 120 ? '/nodes/oak/qemu/120/config' : '/nodes/elm/lxc/210/config';
    const raw = await lab.ok('pve_api', { method: 'PUT', path, params: { description: `New\n${lab.shown}` } });
    expect(lab.stored()).toBe(`New\n${NOTES}`);
    expectNoLeak(lab, [result, raw]);
  });

  test('keep them when such an edit is undone', async () => {
    const { ok, shown, stored } = await withNotes();
    const { change } = await ok('pve_configure', { vmid, set: { description: `${shown}\nmore` } });
    expect(await ok('pve_undo', { change })).toMatchObject({ status: 'done', not_undone: [] });
    expect(stored()).toBe(NOTES);
  });

  test.each([{ set: { description: 'new' } }, { unset: ['description'] }])(
    'lose them to %j only after a question, and an undo says that they are gone',
    async (args) => {
      const { call, confirmed, error, stored } = await withNotes();
      expect((await call('pve_configure', { vmid, ...args })).data.status).toBe('needs_confirmation');
      expect(stored()).toBe(NOTES);
      const { change } = (await confirmed('pve_configure', { vmid, ...args })).data;
      expect(await error('pve_undo', { change })).toContain('secret and was not kept');
      expect(stored()).not.toContain('[redacted]');
    },
  );

  test('take a new value for one, and say that they changed', async () => {
    const { ok, stored } = await withNotes('Password: old');
    const result = await ok('pve_configure', { vmid, set: { description: 'Password: new' } });
    expect([stored(), result.changes.length, result.warnings]).toEqual(['Password: new', 1, undefined]);
  });

  test('are taken back by an undo, unless someone has changed the secret since', async () => {
    const { ok, error, stored, sim } = await withNotes('plain');
    const add = () => ok('pve_configure', { vmid, set: { description: 'Password: one' } });
    await ok('pve_undo', { change: (await add()).change });
    expect(stored()).toBe('plain');
    const { change } = await add();
    sim.guest(vmid).config.description = 'Password: two';
    expect(await error('pve_undo', { change })).toMatch(/^conflict/);
    expect(stored()).toBe('Password: two');
  });

  test('are left alone if a hidden line was reworded', async () => {
    const { error, shown, stored, writes } = await withNotes();
    const description = shown.replace('Password', 'Old password');
    expect(await error('pve_configure', { vmid, set: { description } })).toMatch(/^invalid_input: .*as it was shown/);
    expect([stored(), writes()]).toEqual([NOTES, []]);
  });
});
