import { expect, test } from 'vitest';
import { allCommands } from '../../src/cli/shell/commands.ts';
import { commandHelp } from '../../src/cli/shell/help.ts';
import { startLab } from '../support/lab.ts';

test('an output schema explains its fields, and that of a change says how to go on waiting', async () => {
  const { tools } = await startLab();
  const explained = (name: string) => tools.find((tool) => tool.name === name)?.outputSchema?.description;
  expect(explained('pve_guest')).toBe('Sizes are bytes, `cpu` is percent and `uptime` is seconds.');
  expect(explained('pve_migrate')).toMatch(/^`taken_along` lists .* use pve_wait\.$/);
});

test("the shell's help spells a marked parameter as its option or argument, and quotes a marked value", () => {
  const helps = new Map(allCommands().map((command) => [command.name, commandHelp(command).replace(/\s+/g, ' ')]));
  expect(helps.get('destroy')).toContain('A running guest needs --stop,');
  expect(helps.get('guest')).toContain('VMID is found on any node');
  expect(helps.get('power')).toContain('"stop" and "reset" cut the power');
  expect([...helps].filter(([, help]) => help.includes('`')).map(([name]) => name)).toEqual([]);
});
