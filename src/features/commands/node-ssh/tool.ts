import * as z from 'zod';
import { EFFECTS } from '../../../core/policy.ts';
import { STREAMS } from '../../../jobs/command-output.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { commandText, outputBlocks, shrinkOutput } from '../../../toolkit/output-view.ts';
import { plainName } from '../../../toolkit/parameters.ts';
import { COMMAND_OUTPUT } from '../../../toolkit/returns.ts';
import { defineView } from '../../../toolkit/view.ts';
import { nodeSsh, nodeSshFields } from './node-ssh.ts';

export const nodeSshTool = defineChange({
  name: 'pve_node_ssh',
  title: 'Run a shell command on a node',
  description:
    "Run a bash command on a Proxmox node over SSH, and return its exit code and output. Use it only where pve_api cannot help; for guests use pve_agent_exec. By default it runs without confirmation. There is no terminal, undo or retry, and `timeout` does not kill it. `command` may be a whole script and is logged, so put secrets in `input_data`. The node's key must be in known_hosts.",
  returns: COMMAND_OUTPUT,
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
    input_data: z.string().optional().describe('Standard input, any size.'),
  },
  operation: nodeSsh,
  view: defineView(nodeSshFields, {
    verbatim: STREAMS,
    blocks: (result) => outputBlocks(`node ${result.node}`, result),
    shrink: shrinkOutput,
  }),
});
