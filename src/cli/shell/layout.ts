import { isRecord, parseJson } from '../../core/json.ts';
import type { Paint, Style } from '../common/terminal.ts';
import { commandLine, commandNamed } from './commands.ts';

const GAP = '  ';
const LONG_TEXT = 30;
const FIGURE = /^([+-]?\d[\d.]*[a-zA-Z%/]{0,4}|-)$/;
const FENCE = /^`{3,}$/;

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

/** The columns that fit side by side. Long texts give way first, then the last columns. */
function fitting(columns: readonly Column[], room: number): Column[] {
  const kept = [...columns];
  while (kept.length > 1 && widthOf(kept, ' ') > room) {
    const widest = Math.max(LONG_TEXT, ...kept.slice(1).map(({ width }) => width));
    const at = kept.findLastIndex(({ width }) => width === widest);
    kept.splice(at > 0 ? at : -1, 1);
  }
  return kept;
}

/** Nothing is cut: what does not fit beside its row stands below it. */
function aligned(lines: readonly string[], paint: Paint, room: number): string[] {
  const [head = [], ...body] = lines.map((line) => line.split('\t'));
  const columns = head.map((title, index): Column => {
    const cells = body.map((row) => row[index] ?? '');
    const width = cells.reduce((most, { length }) => Math.max(most, length), title.length);
    return { index, title, width, right: cells.every((text) => FIGURE.test(text)) };
  });
  const beside = fitting(columns, room);
  const gap = widthOf(beside, GAP) > room ? ' ' : GAP;
  const line = (row: string[], style: (text: string) => string): string =>
    beside
      .map(({ index, width, right }) => {
        const text = row[index] ?? '';
        const padding = ' '.repeat(width - text.length);
        return right ? padding + style(text) : style(text) + padding;
      })
      .join(gap)
      .trimEnd();
  const below = (row: string[]): string[] => {
    const rest = columns.filter((column) => !beside.includes(column) && row[column.index] !== '-');
    const facts = rest.map(({ title, index }) => `${paint('dim', `${title}:`)} ${row[index]}`);
    return facts.length > 0 ? [`      ${facts.join(GAP)}`] : [];
  };
  return [
    line(head, (title) => paint('bold', title)),
    ...body.flatMap((row) => [line(row, (text) => painted(text, paint)), ...below(row)]),
  ];
}

type Block = { kind: 'quoted' | 'prose' | `table of ${number}`; lines: string[] };

/** What stands in a fence is a guest's text, whatever it looks like. */
function blocksOf(text: string): Block[] {
  const blocks: Block[] = [];
  let fence: string | undefined;
  for (const line of text.split('\n')) {
    if (fence ? line === fence : FENCE.test(line)) {
      fence = fence ? undefined : line;
      continue;
    }
    const cells = line.split('\t').length;
    const kind: Block['kind'] = fence ? 'quoted' : cells > 1 ? `table of ${cells}` : 'prose';
    const last = blocks.at(-1);
    if (last?.kind === kind) last.lines.push(line);
    else blocks.push({ kind, lines: [line] });
  }
  return blocks;
}

/** A finding's next call becomes a line to paste. */
function proseLine(line: string, paint: Paint): string {
  const [, tool = '', json = ''] = /^ {2}next: (pve_\w+) (.*)$/.exec(line) ?? [];
  const [command, args] = [commandNamed(tool), parseJson(json)];
  if (command && isRecord(args)) return `  next: ${paint('cyan', commandLine(command, args))}`;
  return line.replace(/^\w+(?=: )/, (word) => painted(word, paint));
}

/** A reply's text for a person. Without a terminal's `width`, tables keep their tabs for `cut` and `awk`. */
export function layOut(text: string, paint: Paint, width?: number): string {
  const blocks = blocksOf(text);
  return blocks
    .map(({ kind, lines }) => {
      if (kind === 'quoted') return lines.map((line) => `  ${line}`).join('\n');
      if (kind === 'prose') return lines.map((line) => proseLine(line, paint)).join('\n');
      return (width ? aligned(lines, paint, width) : lines).join('\n');
    })
    .reduce((all, block, index) => {
      const besideTable = [index - 1, index].some((at) => blocks[at]?.kind.startsWith('table'));
      return `${all}\n${width && besideTable ? '\n' : ''}${block}`;
    });
}
