import { isRecord, parseJson } from '../../core/json.ts';
import { commandLine, commandNamed } from './commands.ts';
import type { Paint, Style } from './terminal.ts';

const GAP = '  ';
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

function aligned(lines: readonly string[], paint: Paint): string[] {
  const [head = [], ...body] = lines.map((line) => line.split('\t'));
  const columns = head.map((title, index) => {
    const cells = body.map((row) => row[index] ?? '');
    const width = cells.reduce((most, { length }) => Math.max(most, length), title.length);
    return { width, right: cells.every((text) => FIGURE.test(text)) };
  });
  const line = (row: string[], style: (text: string) => string): string =>
    columns
      .map(({ width, right }, index) => {
        const text = row[index] ?? '';
        const padding = ' '.repeat(width - text.length);
        return right ? padding + style(text) : style(text) + padding;
      })
      .join(GAP)
      .trimEnd();
  return [line(head, (title) => paint('bold', title)), ...body.map((row) => line(row, (text) => painted(text, paint)))];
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

/** A reply's text for a person. In a pipe, tables keep their tabs for `cut` and `awk`. */
export function layOut(text: string, paint: Paint, onTerminal: boolean): string {
  const blocks = blocksOf(text);
  return blocks
    .map(({ kind, lines }) => {
      if (kind === 'quoted') return lines.map((line) => `  ${line}`).join('\n');
      if (kind === 'prose') return lines.map((line) => proseLine(line, paint)).join('\n');
      return (onTerminal ? aligned(lines, paint) : lines).join('\n');
    })
    .reduce((all, block, index) => {
      const besideTable = [index - 1, index].some((at) => blocks[at]?.kind.startsWith('table'));
      return `${all}\n${onTerminal && besideTable ? '\n' : ''}${block}`;
    });
}
