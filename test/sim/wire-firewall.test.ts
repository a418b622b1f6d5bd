import { expect, it } from 'vitest';
import { referenceDir } from '../support/reference.ts';
import { replayTopic, type Topic } from './wire-replay.ts';

const GUEST = '/nodes/oak/qemu/410/firewall';
const RULE = { type: 'in', action: 'ACCEPT', proto: 'tcp', enable: 1 };

const scenes: Topic['scenes'] = {
  'firewall: cluster options, unset': ({ sim }, replay) => {
    sim.addGuest({ vmid: 410, name: 'filtered', node: 'oak', storage: 'local' });
    replay.remember(sim.addToken('audit@pve!ro', { '/': ['PVEAuditor'] }));
  },
  'firewall: rule with enable true': ({ call }) => call('DELETE', `${GUEST}/rules/0`),
  'firewall: rule with an alias': async ({ sim, call }) => {
    sim.setFirewall(410, '');
    await call('POST', `${GUEST}/rules`, { type: 'group', action: 'web', enable: 1, comment: 'group' });
    await call('POST', `${GUEST}/rules`, { ...RULE, dport: '22', source: '+dc/admins', comment: 'ipset' });
    await call('POST', '/cluster/firewall/rules', { ...RULE, dport: '8006', source: 'office', comment: 'alias' });
  },
  'firewall: delete an empty group that is in use': ({ call }) => call('DELETE', '/cluster/firewall/groups/web/0'),
  'firewall: trial: enable=2 while on': ({ sim }) => (sim.firewall.enable = 1),
  'firewall: trial: options after 55 s': ({ clock }) => clock.advance(55_000),
};

it.skipIf(!referenceDir)('replays every recording of the firewall', { tags: 'slow' }, async () => {
  const duringTrial: unknown[] = [];
  const replayed = await replayTopic({
    names: /^firewall: /,
    // These hold a time, or Proxmox's own descriptions.
    isExact: ({ name }) => !/macros|task status|options at once|after 55 s/.test(name),
    scenes: {
      ...scenes,
      'firewall: trial: options after 63 s': async ({ call, clock }) => {
        const { data } = await call('GET', '/cluster/firewall/options');
        duringTrial.push(Math.floor(clock.now() / 1000) - data.enable);
        await clock.advance(8000);
      },
    },
  });
  expect([replayed, duringTrial]).toEqual([82, [55]]);
});
