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
  title: 'Run a shell command on a node',
  description:
    'Run a bash command on a Proxmox node over SSH, and return exit_code, stdout and stderr. Use it only where pve_api cannot help; for guests use pve_agent_exec. command may be a whole script, but has no terminal, so feed it through input_data. An unknown host key blocks it. There is no undo or retry, and timeout does not kill it.',
  privileges: { main: {} },
  needs: 'Has the privileges of the SSH user (root).',
  effects: EFFECTS,
  overSsh: true,
  consequences: ['runs'],
  // Only a person confirms it, never a `confirm` value.
  confirms: false,
  parameters: {
    node: plainName.describe('Node name.'),
    command: commandText.describe('One string, such as "zpool status".'),
    input_data: z.string().optional().describe('Standard input.'),
  },
  operation: nodeSsh,
  view: defineView(nodeSshFields, {
    verbatim: STREAMS,
    blocks: (result) => outputBlocks(`node ${result.node}`, result),
    shrink: shrinkOutput,
  }),
});
