import { TOOLS } from '../src/service/catalog.ts';
import { INSTRUCTIONS } from '../src/service/instructions.ts';
import { fullSchema, type JsonSchema } from '../src/service/json-schema.ts';
import type { Tool } from '../src/toolkit/definition.ts';

function typeOf({ type, enum: choices, items, minimum, maximum }: JsonSchema): string {
  if (choices) return choices.map((choice) => `\`${choice}\``).join(', ');
  if (items) return `array of ${items.type}`;
  const bounded = (bound?: number): boolean => bound !== undefined && Math.abs(bound) < Number.MAX_SAFE_INTEGER;
  return `${type}${bounded(minimum) ? ` from ${minimum}` : ''}${bounded(maximum) ? ` to ${maximum}` : ''}`;
}

function section(tool: Tool): string {
  const { properties, required = [] } = fullSchema(tool.input);
  const rows = Object.entries(properties).map(([name, parameter]) => {
    const meaning = parameter.description?.replaceAll('|', '\\|');
    return `| \`${name}\`${required.includes(name) ? ' (required)' : ''} | ${typeOf(parameter)} | ${meaning} |`;
  });
  const code = (names: readonly string[]): string => names.map((name) => `\`${name}\``).join(', ');
  return [
    `## ${tool.name}`,
    tool.description,
    ['| Parameter | Type | Meaning |', '|---|---|---|', ...rows].join('\n'),
    `Effects: ${code(tool.effects)}. Result: ${code(Object.keys(tool.view.fields.shape))}. ${tool.returns ?? ''}`.trim(),
  ].join('\n\n');
}

/** The text of docs/reference/tools.md. */
export function toolReference(): string {
  const tools = [...new Map(TOOLS.map((tool) => [tool.name, tool])).values()];
  return `${[
    '# Tools',
    'Generated from the definitions by `npm run docs`. [Results and errors](results.md) explains what all results share.',
    [
      '| Tool | Purpose |',
      '|---|---|',
      ...tools.map(({ name, title }) => `| [\`${name}\`](#${name}) | ${title} |`),
    ].join('\n'),
    'The server tells the model:',
    INSTRUCTIONS.replace(/^/gm, '> ').replaceAll('\n', '\n>\n'),
    ...tools.map(section),
  ].join('\n\n')}\n`;
}
