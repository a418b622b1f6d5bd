import * as z from 'zod';
import { isRecord } from '../../../core/json.ts';
import { onlyReads } from '../../../core/policy.ts';
import { judge } from '../../../guard/effects.ts';
import { METHODS } from '../../../pve/request.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { pageLine, shrinkPage } from '../../../toolkit/paging.ts';
import { offset, proxmoxValue } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import {
  changeRaw,
  DEFAULT_ROWS,
  GUEST_DATA,
  type RawInput,
  rawFields,
  readRaw,
  redactRawInput,
  requestOf,
} from './request.ts';

const view = defineView(rawFields, {
  verbatim: GUEST_DATA,
  blocks({ data, total, ...page }) {
    if (data === null || data === undefined) return ['Proxmox accepted the request, and returned no data.'];
    if (!Array.isArray(data) || total === undefined) return [JSON.stringify(data)];
    return [...data.map((row) => JSON.stringify(row)), pageLine(data.length, { total, ...page })];
  },
  shrink: (result, room) =>
    Array.isArray(result.data) ? shrinkPage(result, 'data', result.data, room) : { kept: result },
});

const common = {
  name: 'pve_api',
  title: 'Call any Proxmox API endpoint',
  returns: "`data` holds the endpoint's answer, of any type, or its task's UPID.",
  parameters: {
    path: z.string().describe('Real path, such as /nodes/pve1/disks/list.'),
    method: z.enum(METHODS).optional().describe('Default: GET.'),
    params: z
      .record(
        z.string(),
        z.union(
          [proxmoxValue, z.array(proxmoxValue.transform(String))],
          'must be text, a number, a boolean or an array of them',
        ),
      )
      .optional()
      .describe('Parameters, as pve_api_describe lists them.'),
    fields: z.array(z.string()).optional().describe('Keys to keep.'),
    limit: z.int().min(1).optional().describe(`Most rows. Default: ${DEFAULT_ROWS}.`),
    offset,
  },
  redact: (args: unknown) => (isRecord(args) && 'path' in args ? redactRawInput(args as unknown as RawInput) : {}),
  view,
} as const;

/** The read-only form of `pve_api`, which is offered while writes are off. */
export const apiReadTool = defineReading({
  ...common,
  description:
    "Read any Proxmox endpoint that no named tool covers; find it with pve_api_search. Writes are off, so only GET works, and requests that act are refused. The request is checked against the cluster's schema first. `params` goes to Proxmox. `fields`, `limit` and `offset` only trim the answer.",
  privileges: { main: {} },
  needs: "Needs the endpoint's privileges.",
  read: async (input, call) => ({ fields: await readRaw(call, input) }),
});

export const apiTool = defineChange({
  ...common,
  description:
    'Call any Proxmox API endpoint that no named tool covers; find it with pve_api_search. It validates the request and awaits its task, but does not verify the outcome and has no undo. Losing data, granting rights, rebooting a node or risking a firewall lockout needs confirmation. `params` takes JSON booleans and arrays, and property strings as text. `fields`, `limit` and `offset` only trim the answer.',
  privileges: { main: {} },
  needs: "Needs the endpoint's privileges.",
  effects: ['write'],
  consequences: ['creates', 'alters', 'deletes', 'runs', 'fetches'],
  operation: changeRaw,
  readInstead: (input, call) => (onlyReads(judge(requestOf(input)).effects) ? readRaw(call, input) : undefined),
});
