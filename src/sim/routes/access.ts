import { flag, required, text } from '../api/params.ts';
import { type Route, route } from '../api/route.ts';
import { PveError } from '../common/errors.ts';
import { CLUSTER_NAME, type Cluster } from '../model/cluster.ts';
import { aclRoutes } from './acl.ts';
import { groupRoutes } from './groups.ts';
import { tokenRoutes } from './tokens.ts';

const STANDARD_PATHS = ['/', '/access', '/access/groups', '/nodes', '/pool', '/sdn', '/storage', '/vms'];

/** The web interface's summary of a user's rights: the privileges that each of its sections cares about. */
const CAPABILITIES = {
  vms: /^(VM|Permissions)\./,
  access: /^(User|Group|Permissions)\./,
  storage: /^(Datastore|Permissions)\./,
  nodes: /^(Sys|Permissions)\./,
  sdn: /^(SDN|Permissions)\./,
  dc: /^(Sys\.(Audit|Modify)|SDN\.)/,
  mapping: /^(Mapping|Permissions)\./,
};

function permissionsOf(cluster: Cluster, principal: string): [string, Record<string, number>][] {
  const members = [...cluster.guests.values()].filter(({ pool }) => pool).map(({ vmid }) => `/vms/${vmid}`);
  return [...new Set([...STANDARD_PATHS, ...cluster.access.aclPaths(), ...members])].flatMap((path) => {
    const grants = cluster.access.grants(principal, path);
    return grants.size ? [[path, Object.fromEntries(grants)]] : [];
  });
}

function session(cluster: Cluster, username: string): object {
  const held = [...new Set(permissionsOf(cluster, username).flatMap(([, grants]) => Object.keys(grants)))];
  const cap = Object.entries(CAPABILITIES).map(([section, pattern]): [string, object] => [
    section,
    Object.fromEntries(held.filter((name) => pattern.test(name)).map((name) => [name, 1])),
  ]);
  return {
    username,
    ticket: cluster.tickets.ticket(username),
    CSRFPreventionToken: cluster.tickets.csrfToken(username),
    cap: Object.fromEntries(cap),
    ...(cluster.access.has(username, '/', 'Sys.Audit') && { clustername: CLUSTER_NAME }),
  };
}

const ticket = route({
  method: 'POST',
  path: '/access/ticket',
  params: {
    username: required(text({ maxLength: 64 })),
    password: required(text()),
    realm: text({ maxLength: 32 }),
    'tfa-challenge': text(),
    'new-format': flag(),
  },
  permission: 'world',
  handle({ cluster, params: { password, realm, 'tfa-challenge': challenge, ...params } }) {
    const { tickets } = cluster;
    const username = realm && !params.username.includes('@') ? `${params.username}@${realm}` : params.username;
    const user = cluster.access.isActive(username, cluster.now()) ? cluster.access.users.get(username) : undefined;
    if (user && challenge) {
      if (tickets.isChallenge(challenge, username) && password === `totp:${user.totp}`)
        return session(cluster, username);
    } else if (user && tickets.userOf(password) === username) {
      return session(cluster, username);
    } else if (user && user.password === password) {
      if (!user.totp) return session(cluster, username);
      return {
        username,
        NeedTFA: 1,
        ticket: tickets.challenge(username),
        CSRFPreventionToken: tickets.csrfToken(username),
      };
    }
    throw new PveError('authentication failure', 401);
  },
});

const permissions = route({
  method: 'GET',
  path: '/access/permissions',
  params: { path: text(), userid: text() },
  permission: 'user',
  handle({ cluster, caller, params: { path, userid = caller.id } }) {
    if (!caller.owns(userid)) caller.need('/access', 'Sys.Audit');
    if (!path) return Object.fromEntries(permissionsOf(cluster, userid));
    return { [path]: Object.fromEntries(cluster.access.grants(userid, path)) };
  },
});

const realms = route({
  method: 'GET',
  path: '/access/domains',
  permission: 'world',
  handle: ({ cluster }) => [...cluster.access.realms].map(([realm, details]) => ({ realm, ...details })),
});

export const accessRoutes: Route[] = [ticket, permissions, realms, ...aclRoutes, ...groupRoutes, ...tokenRoutes];
