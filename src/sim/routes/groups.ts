import { required, text } from '../api/params.ts';
import { type Route, route } from '../api/route.ts';
import { fail } from '../common/errors.ts';

const listGroups = route({
  method: 'GET',
  path: '/access/groups',
  permission: 'user',
  handle: ({ cluster: { access }, caller }) =>
    [...access.groups]
      .filter(([groupid]) => caller.can(`/access/groups/${groupid}`, 'User.Modify', 'Sys.Audit', 'Group.Allocate'))
      .map(([groupid, { details }]) => ({
        groupid,
        ...details,
        users: [...access.users]
          .flatMap(([id, { groups }]) => (groups?.includes(groupid) ? id : []))
          .sort()
          .join(),
      })),
});

const createGroup = route({
  method: 'POST',
  path: '/access/groups',
  params: { groupid: required(text()), comment: text() },
  permission: { path: '/access/groups', anyOf: ['Group.Allocate'] },
  handle({ cluster, params: { groupid, comment } }) {
    cluster.checkQuorum();
    if (cluster.access.groups.has(groupid)) fail(`create group failed: group '${groupid}' already exists`);
    cluster.access.groups.set(groupid, { acl: {}, details: comment ? { comment } : {} });
  },
});

export const groupRoutes: Route[] = [listGroups, createGroup];
