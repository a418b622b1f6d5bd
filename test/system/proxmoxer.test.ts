import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startSimulator, type TokenCredentials } from '../../src/sim/index.ts';
import { scratchFolder, VERSIONS, withShortTasks } from '../support/lab.ts';
import { installed, run } from './peers/programs.ts';

function tokenLogin({ tokenId, tokenSecret }: TokenCredentials) {
  const [user, token_name] = tokenId.split('!');
  return { user, token_name, token_value: tokenSecret };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each(['token', 'password'])('proxmoxer logs in by %s, clones, waits and reads errors', async (way) => {
    const python = installed('/usr/bin/python3', 'apt-get install python3-proxmoxer python3-requests');
    // Not checkedSimulator: one request breaks the schema on purpose.
    const sim = withShortTasks(await startSimulator({ version }));
    onTestFinished(() => sim.close());
    const ca = join(scratchFolder(), 'ca.pem');
    writeFileSync(ca, sim.caPem);
    const byToken = way === 'token';
    const login = byToken ? tokenLogin(sim.admin) : { user: sim.admin.username, password: sim.admin.password };
    const wrong = { ...login, [byToken ? 'token_value' : 'password']: 'not-the-secret' };
    const weak = tokenLogin(sim.addToken('ops@pve!reader', { '/': ['PVEAuditor'] }));
    const notes = 'grüße & 100% a+b=c';
    const before = sim.state();

    const given = JSON.stringify({ port: sim.port, ca, login, wrong, weak, notes });
    const { code, stdout, stderr } = await run(python, ['test/system/peers/proxmoxer_client.py', given]);
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toEqual({
      release: expect.stringMatching(`^${version}\\.`),
      vmid: '100',
      clone: 'OK',
      notes: expect.stringContaining(notes),
      start: 'OK',
      state: 'running',
      second_start: 'VM 100 already running',
      errors: {
        missing: { status: 500, reason: "Configuration file 'nodes/oak/qemu-server/999.conf' does not exist" },
        taken: { status: 500, reason: expect.stringContaining('already exists') },
        parameter: { status: 400, reason: 'Parameter verification failed.' },
        privilege: { status: 403, reason: 'Permission check failed (/vms/100, VM.PowerMgmt)' },
        secret: byToken ? { status: 401, reason: expect.any(String) } : { login: 'refused' },
      },
      stop: 'OK',
      destroy: 'OK',
    });
    expect(sim.state()).toEqual(before);
  });
});
