import { BYTE_COLUMNS, type Condition, holds, textOf } from '../../../cluster/survey/where.ts';
import { Failure } from '../../../core/errors.ts';
import { isNearMiss } from '../../../core/near-miss.ts';
import { didYouMean, firstLine, joinFirst, plural, quote } from '../../../core/text.ts';

const PERCENTAGES = new Set(['cpu', 'usage']);

const written = ({ column, operator, value }: Condition): string => quote(`${column}${operator}${value}`);

/** Refuses an amount that is not in its column's unit, since it would pass every row or none. */
export function checkUnit(condition: Condition, columns: readonly string[]): void {
  const { column, value, amount = 0 } = condition;
  if (PERCENTAGES.has(column)) return;
  const isPercentage = /^[\d.,]+ ?%$/.test(value);
  const lacksUnit = BYTE_COLUMNS.has(column) && /^[\d.,]+$/.test(value) && amount > 0 && amount < 1024;
  if (!isPercentage && !lacksUnit) return;
  const share = columns.includes('usage')
    ? 'For the percentage used, write usage>85.'
    : `No column has it in percent; sort by -${column} to see the largest.`;
  const why = BYTE_COLUMNS.has(column)
    ? `is in bytes, so give a size, as in ${column}>10G. ${share}`
    : 'is not a percentage.';
  throw new Failure('invalid_input', `where ${written(condition)}: ${column} ${why}`);
}

/** A misspelt value after `!=` would let every row pass. */
function whyEveryRow(condition: Condition, cells: readonly unknown[]): string | undefined {
  const values = [...new Set(cells.flat().filter((cell) => typeof cell === 'string'))];
  for (const value of condition.value.split(',')) {
    if (!cells.every((cell) => holds({ ...condition, value }, cell))) continue;
    const meant = values.find((each) => isNearMiss(value, each));
    if (meant) return `${written({ ...condition, value })} excludes no row. Did you mean ${quote(meant)}?`;
  }
  return undefined;
}

/** Lists a column's values when an `=` matches no row, so that a misspelt value is not taken for an empty result. */
export function whyNoRow(condition: Condition, cells: readonly unknown[]): string | undefined {
  if (condition.operator === '!=') return whyEveryRow(condition, cells);
  if (condition.operator !== '=' || cells.length === 0 || cells.some((cell) => holds(condition, cell)))
    return undefined;
  const values = [...new Set(cells.flat().flatMap((cell) => (cell === undefined ? [] : textOf(cell))))];
  const present = values.length > 0 ? `has ${joinFirst(values.map((value) => firstLine(value) ?? '""'))}` : 'is empty';
  const suggestion = condition.amount === undefined ? didYouMean(condition.value, values) : '';
  return `${written(condition)} matches none of ${plural(cells.length, 'row')}, in which ${condition.column} ${present}.${suggestion}`;
}
