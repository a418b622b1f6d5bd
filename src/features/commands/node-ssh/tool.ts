import * as z from 'zod';
import { EFFECTS } from '../../../core/policy.ts';
import { STREAMS } from '../../../jobs/command-output.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { commandText, outputBlocks, shrinkOutput } from '../../../toolkit/output-view.ts';
import { plainName } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { nodeSsh, nodeSshFields } from './node-ssh.ts';

export const nodeSshTool = defineChange({
  name: 'pve_node_ssh',
  title: 'Run a shell line on a node',
  description:
    'Run a bash line on a Proxmox node over SSH; returns exit_code, stdout and stderr. A last resort: prefer pve_api, and pve_agent_exec for guests. Can change anything; no undo, never retried, not killed by timeout.',
  privileges: { main: {} },
  needs: 'Has the privileges of the SSH user (root).',
  effects: EFFECTS,
  overSsh: true,
  destructive: true,
  idempotent: false,
  // Only a person confirms it, never a `confirm` value.
  confirms: false,
  parameters: {
    node: plainName.describe('Node name'),
    command: commandText.describe('Shell line; no terminal'),
    input_data: z.string().optional().describe('stdin'),
  },
  operation: nodeSsh,
  view: defineView(nodeSshFields, {
    verbatim: STREAMS,
    blocks: (result) => outputBlocks(`node ${result.node}`, result),
    shrink: shrinkOutput,
  }),
});
