import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../support/lab.ts';

const page = readFileSync('docs/security.md', 'utf8');

/** The privileges behind a shell variable of the page. */
function expand(name: string, version: 8 | 9): string[] {
  const [, quoted, onNine, onEight] = new RegExp(`^${name}=(?:"(.*)"|(\\S+) .*=(\\S+))$`, 'm').exec(page) ?? [];
  const words = quoted?.split(' ') ?? [(version === 8 ? onEight : onNine) ?? ''];
  return words.flatMap((word) => (word.startsWith('$') ? expand(word.slice(1), version) : word));
}

describe.each(VERSIONS)('the tokens of docs/security.md on Proxmox VE %i', (version) => {
  test.each([
    ['READ', ['done', 'forbidden', 'forbidden', 'forbidden']],
    ['OPERATE', ['done', 'done', 'done', 'forbidden']],
    ['PROVISION', ['done', 'done', 'done', 'done']],
  ])('%s does its work and no more', async (role, outcomes) => {
    const { sim, connect } = await startLab({ version });
    const { call } = await connect({ env: tokenEnv(sim, { '/': expand(role, version) }) });
    const replies = [
      await call('pve_guest', { vmid: 120 }),
      await call('pve_agent_exec', { vmid: 120, command: ['id'] }),
      await call('pve_power', { vmid: 120, action: 'stop' }),
      await call('pve_clone', { vmid: 9000 }),
    ];
    expect(replies.map(({ data, text }) => data?.status ?? text.split(':')[0])).toEqual(outcomes);
  });

  test('the pool token does the main job in its pool only', async () => {
    const { sim, connect } = await startLab({ version, env: { PVE_SCOPE: 'pool:lab' } });
    const grants = [...page.matchAll(/^pveum acl modify (\S+) .* --roles (\w+)$/gm)];
    const acl = Object.fromEntries(
      grants.map(([, path, role = '']) => [
        path,
        role.startsWith('Mcp') ? expand(role.slice(3).toUpperCase(), version) : [role],
      ]),
    );
    const { ok } = await connect({ env: tokenEnv(sim, acl) });
    await ok('pve_clone', { vmid: 'tpl-deb', name: 'web-b' });
    await ok('pve_power', { vmid: 'web-b', action: 'start' });
    expect(await ok('pve_agent_exec', { vmid: 'web-b', command: ['hostname'] })).toMatchObject({ stdout: 'web-b\n' });
    const unscoped = await connect({ env: { ...tokenEnv(sim, acl), PVE_SCOPE: '' } });
    expect(await unscoped.error('pve_power', { vmid: 120, action: 'stop' })).toMatch(/^forbidden:/);
  });
});
