import stringWidth from 'fast-string-width';
import { stripTerminalEscapes } from '../../core/text.ts';
import { type Block, blockText, kindOf, type Table, textOf } from '../../toolkit/blocks.ts';
import type { Paint, Style } from '../common/terminal.ts';
import { commandLine, commandNamed } from './commands.ts';
import { inShellTerms } from './wording.ts';

const GAP = '  ';
const INDENT = '      ';
const LONG_TEXT = 30;
const FIGURE = /^([+-]?\d[\d.]*[a-zA-Z%/]{0,4}|-)$/;

const STYLES: [RegExp, Style][] = [
  [/^(done|running|online|OK)$/, 'green'],
  [/^(partial|planned|skipped|paused|suspended|unknown|warning)$/, 'yellow'],
  [/^(failed|offline|error|critical)$/, 'red'],
  [/^(stopped|-)$/, 'dim'],
];

function painted(word: string, paint: Paint): string {
  const style = STYLES.find(([words]) => words.test(word))?.[1];
  return style ? paint(style, word) : word;
}

interface Column {
  index: number;
  title: string;
  width: number;
  right: boolean;
}

function widthOf(columns: readonly Column[], gap: string): number {
  return columns.reduce((sum, { width }) => sum + gap.length + width, -gap.length);
}

/** The columns that fit side by side. Columns of long text are dropped first, then the last columns. */
function fitting(columns: readonly Column[], room: number): Column[] {
  const kept = [...columns];
  while (kept.length > 1 && widthOf(kept, ' ') > room) {
    const widest = Math.max(LONG_TEXT, ...kept.slice(1).map(({ width }) => width));
    const at = kept.findLastIndex(({ width }) => width === widest);
    kept.splice(at > 0 ? at : -1, 1);
  }
  return kept;
}

/** Nothing is cut off: a cell that does not fit in its row is printed below the row. */
function aligned({ columns: head, rows: body }: Table, paint: Paint, room: number): string[] {
  const columns = head.map((title, index): Column => {
    const cells = body.map((row) => row[index] ?? '');
    const width = cells.reduce((most, text) => Math.max(most, stringWidth(text)), stringWidth(title));
    return { index, title, width, right: cells.every((text) => FIGURE.test(text)) };
  });
  const beside = fitting(columns, room);
  const gap = widthOf(beside, GAP) > room ? ' ' : GAP;
  const line = (row: string[], style: (text: string) => string): string =>
    beside
      .map(({ index, width, right }) => {
        const text = row[index] ?? '';
        const padding = ' '.repeat(width - stringWidth(text));
        return right ? padding + style(text) : style(text) + padding;
      })
      .join(gap)
      .trimEnd();
  const below = (row: string[]): string[] => {
    const rest = columns.filter((column) => !beside.includes(column) && row[column.index] !== '-');
    const lines: string[][] = [];
    let left = 0;
    for (const { title, index } of rest) {
      const needed = stringWidth(`${title}: ${row[index]}`);
      if (needed > left) {
        lines.push([]);
        left = room - INDENT.length;
      }
      lines.at(-1)?.push(`${paint('dim', `${title}:`)} ${row[index]}`);
      left -= needed + GAP.length;
    }
    return lines.map((facts) => INDENT + facts.join(GAP));
  };
  return [
    line(head, (title) => paint('bold', title)),
    ...body.flatMap((row) => [line(row, (text) => painted(text, paint)), ...below(row)]),
  ];
}

function shown(block: Block, paint: Paint, width?: number): string {
  if (typeof block === 'string') return block;
  if (block.kind === 'status') return `${painted(block.word, paint)}: `;
  if (block.kind === 'table' && width) return aligned(block, paint, width).join('\n');
  if (block.kind === 'verbatim') return `  ${stripTerminalEscapes(block.text).replaceAll('\n', '\n  ')}`;
  if (block.kind === 'advice') return inShellTerms(block.text);
  if (block.kind === 'next') {
    const command = commandNamed(block.tool);
    if (command) return `  next: ${paint('cyan', commandLine(command, block.args))}`;
  }
  return blockText(block);
}

/**
 * Renders a reply for stdout, without its warnings and its hints for a model.
 * Without a terminal's `width`, tables keep their tabs for `cut` and `awk`.
 */
export function layOut(all: readonly Block[], paint: Paint, width?: number): string {
  const blocks = all.filter((block) => kindOf(block) !== 'hint' && kindOf(block) !== 'warning');
  const isTable = blocks.map((block) => kindOf(block) === 'table');
  return textOf(blocks, (block, index) => {
    const blankLine = width && index > 0 && (isTable[index - 1] || isTable[index]) ? '\n' : '';
    return blankLine + shown(block, paint, width);
  });
}
