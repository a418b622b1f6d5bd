import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestReference, pool } from '../../../toolkit/parameters.ts';
import { applyAccess, withoutSecret } from './apply.ts';
import { readWholeConfig } from './checks.ts';
import { planGrant } from './grant.ts';
import { PRIVILEGES } from './privileges.ts';
import { planRevoke } from './revoke.ts';
import { accessReverser } from './undo.ts';
import { accessView } from './view.ts';
import { accessWork } from './work.ts';

const text = z.string().trim();

export const accessTool = defineChange({
  name: 'pve_access',
  title: 'Grant or revoke access',
  description:
    'Grant or revoke roles on one `pool`, `vmid` or `path`. A grant needs confirmation, and creates a missing user, pool and token. A revoke without `role` removes every role, and without a target it applies everywhere. Revoking with only `user` and `token` deletes the token, after confirmation. pve_undo reverts everything except that deletion. It refuses to cut off this server or the last administrator. To see rights, use pve_list `kind=access`.',
  returns:
    "`privileges` are those now held, as Proxmox reports them (a group's follow from its entries). `secret` is shown once and never stored. A revoke that leaves the access is `partial`, with `access_remains`.",
  privileges: PRIVILEGES,
  needs: 'Needs Permissions.Modify, Sys.Audit.',
  effects: ['admin'],
  consequences: ['replaces', 'deletes'],
  parameters: {
    action: z.enum(['grant', 'revoke']).describe('What to do.'),
    user: text.describe('`name@realm`, or `@group`.'),
    role: text.optional().describe('Role or list. Default for a grant: PVEVMUser; for a path, PVEAuditor.'),
    pool: pool.describe('Pool name.'),
    vmid: guestReference.optional().describe('Guest id, name or selector.'),
    path: text.optional().describe('ACL path, such as `/storage/nas`.'),
    token: text.optional().describe("Name of the user's API token. A new one's secret is shown once."),
    expires: text.optional().describe('`30d` or a date, only for a new user or token. Default: never.'),
  },
  operation: {
    work: accessWork,
    plan: async (input, context) =>
      (input.action === 'grant' ? planGrant : planRevoke)(context, await readWholeConfig(context), input),
    apply: applyAccess,
    withoutSecrets: withoutSecret,
  },
  reverser: accessReverser,
  view: accessView,
});
