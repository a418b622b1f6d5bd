/**
 * One part of a reply. A string is a line of text, which no renderer looks into.
 * `textOf` renders blocks for MCP, and cli/shell/layout.ts renders them for a terminal.
 */
export type Block =
  | string
  /** A word such as `done` or `critical`, which begins the line of the next block. */
  | { kind: 'status'; word: string }
  | Table
  /** Text that is not ours, such as a command's output, a file or a log. */
  | { kind: 'verbatim'; text: string }
  /** A suggested tool call. */
  | { kind: 'next'; tool: string; args: Record<string, unknown> }
  /** Our own sentences about what to do. The shell rewrites the tools and calls in them as commands. */
  | { kind: 'advice'; text: string }
  /** Tells a model how to continue. The shell leaves it out and gives its own advice. The JSON has it as `hint`. */
  | { kind: 'hint'; text: string; restatesFields?: true }
  /** What the user is asked to confirm. */
  | { kind: 'question'; text: string }
  | { kind: 'warning'; text: string };

export interface Table {
  kind: 'table';
  columns: string[];
  rows: string[][];
}

export function statusWord(word: string): Block {
  return { kind: 'status', word };
}

export function verbatim(text: string): Block {
  return { kind: 'verbatim', text: text.replace(/\n$/, '') };
}

export function adviceBlock(text: string): Block {
  return { kind: 'advice', text };
}

export function hint(text: string): Block {
  return { kind: 'hint', text };
}

/** A line for a model that only puts fields into words, so the JSON does not repeat it. */
export function restated(text: string): Block {
  return { kind: 'hint', text, restatesFields: true };
}

/** All that the blocks advise, for a model that is given only the JSON. */
export function hintsIn(blocks: readonly Block[]): string | undefined {
  const texts = blocks.flatMap((block) =>
    typeof block !== 'string' && block.kind === 'hint' && !block.restatesFields ? block.text : [],
  );
  return [...new Set(texts)].join(' ') || undefined;
}

export function kindOf(block: Block): 'line' | Exclude<Block, string>['kind'] {
  return typeof block === 'string' ? 'line' : block.kind;
}

export function editFirstLine(blocks: readonly Block[], edit: (line: string) => string): Block[] {
  const first = blocks.findIndex((block) => typeof block === 'string');
  return blocks.map((block, index) => (index === first && typeof block === 'string' ? edit(block) : block));
}

/** The fence is longer than any run of backticks in the text, so the text cannot close it. */
function fenced(text: string): string {
  let longest = 2;
  for (const [run] of text.matchAll(/`+/g)) longest = Math.max(longest, run.length);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

export function blockText(block: Block): string {
  if (typeof block === 'string') return block;
  switch (block.kind) {
    case 'status':
      return `${block.word}: `;
    case 'table':
      // Tabs cost the fewest tokens.
      return [block.columns, ...block.rows].map((cells) => cells.join('\t')).join('\n');
    case 'verbatim':
      return fenced(block.text);
    case 'next':
      return `  next: ${block.tool} ${JSON.stringify(block.args)}`;
    case 'warning':
      return `warning: ${block.text}`;
    case 'advice':
    case 'hint':
    case 'question':
      return block.text;
  }
}

/** By default, the text that an MCP client gets. */
export function textOf(blocks: readonly Block[], render: (block: Block, index: number) => string = blockText): string {
  const endsLine = (block: Block, index: number): boolean => index < blocks.length - 1 && kindOf(block) !== 'status';
  return blocks.map((block, index) => render(block, index) + (endsLine(block, index) ? '\n' : '')).join('');
}
