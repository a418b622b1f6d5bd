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
    if (!Array.isArray(data) || total === undefined) return [JSON.stringify(data ?? null)];
    return [...data.map((row) => JSON.stringify(row)), pageLine(data.length, { total, ...page })];
  },
  shrink: (result, room) =>
    Array.isArray(result.data) ? shrinkPage(result, 'data', result.data, room) : { kept: result },
});

const common = {
  name: 'pve_api',
  title: 'Call any API endpoint',
  parameters: {
    path: z.string().describe('e.g. /nodes/pve1/disks/list'),
    method: z.enum(METHODS).optional().describe('Default GET'),
    params: z
      .record(
        z.string(),
        z.union(
          [proxmoxValue, z.array(proxmoxValue.transform(String))],
          'must be text, a number, a boolean or an array of them',
        ),
      )
      .optional()
      .describe("Proxmox's parameters"),
    fields: z.array(z.string()).optional().describe('Keys to keep'),
    limit: z.int().min(1).optional().describe(`Rows (${DEFAULT_ROWS})`),
    offset,
  },
  redact: (args: unknown) => (isRecord(args) && 'path' in args ? redactRawInput(args as unknown as RawInput) : {}),
  view,
} as const;

/** The read-only form of `pve_api`, which is offered while writes are off. */
export const apiReadTool = defineReading({
  ...common,
  description: 'Read any endpoint that no other tool covers; find it with pve_api_search.',
  privileges: { main: {} },
  needs: "Needs the endpoint's privileges.",
  read: async (input, call) => ({ fields: await readRaw(call, input) }),
});

export const apiTool = defineChange({
  ...common,
  description:
    'Call any endpoint that no other tool covers; find it with pve_api_search. Checks the call against the schema, obeys policy and waits for tasks, but cannot verify or undo.',
  privileges: { main: {} },
  needs: "Needs the endpoint's privileges.",
  effects: ['write'],
  destructive: true,
  idempotent: false,
  operation: changeRaw,
  readInstead: (input, call) => (onlyReads(judge(requestOf(input)).effects) ? readRaw(call, input) : undefined),
});
