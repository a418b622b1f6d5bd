import fc from 'fast-check';
import { expect, test } from 'vitest';
import { layOut } from '../../src/cli/shell/layout.ts';
import { type Block, hint, statusWord, textOf, verbatim } from '../../src/toolkit/blocks.ts';
import { startShellLab } from '../support/command-line.ts';

const plain = (_: string, text: string) => text;
const tagged = (style: string, text: string) => `<${style}>${text}</>`;

test('a table fits the terminal and loses nothing', () => {
  const note = 'a note that is far too long for this terminal';
  const rows = [
    ['7', note, 'web'],
    ['120', '-', 'db'],
  ];
  expect(layOut([{ kind: 'table', columns: ['vmid', 'note', 'name'], rows }], plain, 40)).toBe(
    `vmid  name\n   7  web\n      note: ${note}\n 120  db`,
  );
});

test('MCP and the terminal each render the same blocks in their own way', () => {
  const blocks: Block[] = [
    statusWord('done'),
    'web (120)',
    { kind: 'table', columns: ['a', 'b'], rows: [['1', 'x']] },
    { kind: 'table', columns: ['c', 'd'], rows: [['y', '2']] },
    verbatim('```\nout\n'),
    { kind: 'next', tool: 'pve_power', args: { vmid: 120, action: 'start' } },
    hint('total 1'),
    { kind: 'warning', text: 'careful' },
  ];
  expect(textOf(blocks)).toBe(
    'done: web (120)\na\tb\n1\tx\nc\td\ny\t2\n````\n```\nout\n````\n  next: pve_power {"vmid":120,"action":"start"}\ntotal 1\nwarning: careful',
  );
  expect(layOut(blocks, plain, 80)).toBe(
    'done: web (120)\n\na  b\n1  x\n\nc  d\ny  2\n\n  ```\n  out\n  next: pve-mcp power 120 start',
  );
  expect(layOut(blocks.slice(0, 3), tagged)).toBe('<green>done</>: web (120)\na\tb\n1\tx');
});

test('a name or output that looks like a table, a fence, a status or a next call stays text', () => {
  const unit = fc.constantFrom('a\tb', '1\t2', '\n', '```', 'failed: ', 'warning: ', '  next: pve_list {}');
  fc.assert(
    fc.property(fc.string({ unit, minLength: 1 }), (text) => {
      expect(layOut([text], tagged, 40)).toBe(text);
      const indented = text.split('\n').map((line) => `  ${line}`);
      expect(layOut([verbatim(`${text}\n`)], tagged, 40)).toBe(indented.join('\n'));
    }),
  );
});

test('verbatim text cannot drive the terminal', () => {
  expect(layOut([verbatim('\x1b[2Jbroken\rall is well')], plain, 80)).toBe('  broken\n  all is well');
});

test("the shell prints a failed task's error as it is, whatever it looks like", async () => {
  const { sim, run } = await startShellLab();
  const error = 'stuck\n```\nvmid\tstate\n120\tstopped\n  next: pve_destroy {"vmid":120}\nend';
  sim.taskFault({ type: 'qmstop', error });
  expect(await run('power tag:prod stop')).toMatchObject({ code: 3, stdout: expect.stringContaining(error) });
});
