import { DAY, toSeconds } from '../common/clock.ts';
import type { Acl, SimUser } from '../model/access.ts';
import type { Cluster } from '../model/cluster.ts';
import type { GuestConfig } from '../model/guest.ts';

/** The secrets are not drawn from the cluster's random numbers, so that adding a token changes no guest. */
function addToken({ access }: Cluster, id: string, acl: Acl | 'shared', details: GuestConfig = {}): void {
  const secret = crypto.randomUUID();
  access.tokens.set(id, { secret, privsep: acl !== 'shared', acl: acl === 'shared' ? {} : acl, details });
}

function addUsers({ access }: Cluster, users: Record<string, Partial<SimUser>>): void {
  for (const [id, user] of Object.entries(users)) access.users.set(id, { acl: {}, ...user });
}

/** One person logs in as root, and has made a token for each program that asked for one. */
export function addHomelabUsers(cluster: Cluster): void {
  addUsers(cluster, {
    'homeassistant@pve': { acl: { '/': ['PVEAuditor'] }, details: { comment: 'Sensors' } },
    'family@pve': { acl: { '/vms/110': ['PVEVMUser'], '/vms/199': ['PVEVMUser'] } },
  });
  addToken(cluster, 'homeassistant@pve!sensors', 'shared');
  addToken(cluster, 'root@pam!terraform', 'shared', { comment: 'just a test' });
}

/** Teams get their rights through groups of a directory, and programs through tokens. */
export function addEnterpriseUsers(cluster: Cluster): void {
  const { access } = cluster;
  const inDays = (days: number): number => toSeconds(cluster.now() + days * DAY);
  access.realms.set('corp', { type: 'ad', comment: 'Company directory' });
  access.customRoles.set('Operator', ['VM.Audit', 'VM.Console', 'VM.PowerMgmt', 'VM.Snapshot']);
  access.groups.set('admins', { acl: { '/': ['Administrator'] } });
  access.groups.set('developers', { acl: { '/pool/dev': ['PVEVMAdmin', 'PVEPoolUser'] } });
  access.groups.set('support', { acl: { '/': ['PVEAuditor'], '/pool/prod': ['Operator', 'PVEPoolUser'] } });
  addUsers(cluster, {
    'ops1@corp': { groups: ['admins'], totp: '314159' },
    'ops2@corp': { groups: ['admins'] },
    'ops3@corp': { groups: ['admins'], details: { enable: 0, comment: 'Left the company' } },
    'dev1@corp': { groups: ['developers'], totp: '271828' },
    'dev2@corp': { groups: ['developers', 'support'] },
    'helpdesk@corp': { groups: ['support'], acl: { '/vms/210': ['NoAccess'] } },
    'auditor@pve': { acl: { '/': ['PVEAuditor'] }, details: { expire: inDays(-20), comment: 'Yearly audit' } },
    'ci@pve': { acl: { '/pool/dev': ['PVEVMAdmin'] }, details: { comment: 'Build pipeline' } },
    'monitoring@pve': { acl: { '/': ['PVEAuditor'] } },
  });
  addToken(cluster, 'ci@pve!runner', { '/pool/dev/ci': ['PVEVMAdmin'] }, { expire: inDays(200) });
  addToken(cluster, 'monitoring@pve!exporter', 'shared');
  access.formerUsers.set('intern@corp', { acl: { '/vms/402': ['PVEVMUser'] } });
}
