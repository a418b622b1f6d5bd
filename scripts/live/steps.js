import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';

/** Every guest made here is in `pool`, and its name starts with `prefix`. */
export async function runSteps({ server, report, signal, template, pool, prefix, hasSsh }) {
  const vmid = `${prefix}-a`;
  /** Calls a tool, and holds the result against the fields of `expected`. */
  async function check(tool, args, expected = {}) {
    const result = await server.call(tool, args);
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, result[key]])), expected);
    return result;
  }
  function step(title, work) {
    signal.throwIfAborted();
    return report.step(title, work);
  }
  const power = (action, state) => step(`pve_power: ${action}`, () => check('pve_power', { vmid, action }, { state }));
  const snapshot = (action) =>
    step(`pve_snapshot: ${action}`, () => check('pve_snapshot', { vmid, action, name: 'live' }, { action }));

  await step('pve_status', async () => {
    const status = await check('pve_status', {});
    report.line(`Proxmox VE ${status.version}, ${status.nodes.length} nodes`);
    return status;
  });
  let source;
  const found = await step('pve_guest: the template', async () => {
    source = await check('pve_guest', { vmid: template }, { template: true });
    report.line(`Template: ${source.type}, ostype ${source.config?.ostype ?? 'unset'}`);
    return source;
  });
  if (!found) return;
  await step('pve_api', () => check('pve_api', { path: '/version' }));

  let clone;
  const cloned = await step('pve_clone', async () => {
    clone = await check('pve_clone', { vmid: template, name: vmid, pool }, { name: vmid, state: 'stopped' });
    return clone;
  });
  if (!cloned) return;
  await step('pve_logs: the clone task', () => check('pve_logs', { handle: clone.change }));
  await step('pve_configure, pve_undo', async () => {
    const notes = async () => (await check('pve_guest', { vmid })).config.description?.trim();
    const [before, description] = [await notes(), 'grüße & 100% a+b=c'];
    const { change } = await check('pve_configure', { vmid, set: { description } });
    assert.equal(await notes(), description);
    await check('pve_undo', { change });
    assert.ok((await notes()) === before, 'the notes were not set back');
  });

  if (await power('start', 'running')) {
    if (source.type === 'container' && !hasSsh)
      report.skip('pve_agent_exec, pve_guest_file', 'a container needs PVE_SSH_ENABLED');
    else await insideGuest(vmid, step, check);
    if (source.type === 'vm') await step('pve_console', () => check('pve_console', { vmid }));
    await step('pve_list', () => check('pve_list', { select: `pool:${pool} name:${vmid}` }, { total: 1 }));
    await step('pve_metrics', () => check('pve_metrics', { vmid }));
    await power('shutdown', 'stopped');
  }
  if (await snapshot('create')) {
    await snapshot('rollback');
    await snapshot('delete');
  }
  await step('pve_provision', async () => {
    const result = await check('pve_provision', { from: template, name: `${prefix}-b`, pool, node: clone.node });
    assert.equal(result.results[0].state, 'running');
    return result;
  });
}

async function insideGuest(vmid, step, check) {
  const exec = (title, args, expected) =>
    step(`pve_agent_exec: ${title}`, () => check('pve_agent_exec', { vmid, ...args }, expected));
  const words = ['a b', "it's", '$HOME', 'grüße', ''];
  const printed = { exit_code: 0, stdout: words.map((word) => `<${word}>`).join('') };
  if (!(await exec('arguments', { command: ['printf', '<%s>', ...words] }, printed))) return;
  await exec('stdin', { command: ['cat'], input_data: 'grüße\n' }, { stdout: 'grüße\n' });
  await exec('exit code', { command: ['false'] }, { exit_code: 1 });
  await exec('missing program', { command: ['no-such-program'] }, { exit_code: 127 });
  await step('pve_guest_file: write, read', async () => {
    const file = { vmid, path: '/tmp/pve-mcp-live', encoding: 'base64' };
    const content = randomBytes(300).toString('base64');
    await check('pve_guest_file', { ...file, action: 'write', content });
    return check('pve_guest_file', file, { content });
  });
}
