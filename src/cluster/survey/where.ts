import { Failure } from '../../core/errors.ts';
import { globMatches, quote } from '../../core/text.ts';
import { parseDuration, parseSize, parseTime } from '../../core/units.ts';

/** A test of one column. `amount` is the value in the column's own unit, where it reads as one. */
export interface Condition {
  column: string;
  operator: string;
  value: string;
  amount?: number;
}

const DURATIONS = new Set(['age', 'backup_age', 'duration', 'uptime']);
const TIMES = new Set(['time', 'next_run']);
/** Config keys that Proxmox keeps in MiB. */
const MEBIBYTES = new Set(['memory', 'swap', 'balloon']);

/** Proxmox's and everyday words for a column's values. */
const SYNONYMS = new Map([
  ['type=qemu', 'vm'],
  ['type=lxc', 'container'],
  ['type=ct', 'container'],
  ['type=backup', 'vzdump'],
  ['result=error', 'failed'],
  ['result=fail', 'failed'],
  ['result=failure', 'failed'],
  ['result=success', 'ok'],
  ['result=warnings', 'warning'],
]);

function inOurWords(column: string, values: string): string {
  const translate = (value: string): string => SYNONYMS.get(`${column}=${value.toLowerCase()}`) ?? value;
  return values.split(',').map(translate).join();
}

function truthOf(text: string): boolean | undefined {
  return /^(true|yes|on|1)$/i.test(text) || (/^(false|no|off|0)$/i.test(text) ? false : undefined);
}

/** Whether a time lies in the day, minute or second that `value` names. */
function isDuring(value: string, time: string): boolean {
  const seconds = !value.includes('T') ? 86_400 : /T\d\d:\d\d:/.test(value) ? 1 : 60;
  const since = (parseTime(time) ?? Number.NaN) - (parseTime(value) ?? Number.NaN);
  return since >= 0 && since < seconds;
}

function isEqual(column: string, value: string, cell: unknown): boolean {
  if (cell === undefined) return false;
  const text = textOf(cell);
  if (globMatches(value, text) || text === String(amountOf(column, value) ?? value)) return true;
  if (TIMES.has(column)) return isDuring(value, text);
  // Configs write flags as 0 and 1.
  return /^(true|false|0|1)$/.test(text) && truthOf(text) === truthOf(value);
}

function amountOf(column: string, value: string): number | undefined {
  // A unit is required, since people who write 30 often mean days and not seconds.
  if (DURATIONS.has(column)) return parseDuration(value);
  if (TIMES.has(column)) return parseTime(value);
  if (/^\d+(\.\d+)?%?$/.test(value)) return Number.parseFloat(value);
  const bytes = parseSize(value);
  return bytes && MEBIBYTES.has(column) ? bytes / 2 ** 20 : bytes;
}

/** Reads conditions such as `result=failed age<24h`, all of which must hold. */
export function parseWhere(text: string): Condition[] {
  const refuse = (why: string): never => {
    throw new Failure('invalid_input', `where ${quote(text)}: ${why}`);
  };
  const words = text
    .replace(/\s+/g, ' ')
    .replace(/ ?([!<>]=|[=<>,]) ?/g, '$1')
    .split(' ');
  return words
    .filter((word) => word && word.toLowerCase() !== 'and')
    .map((word) => {
      const [, column = '', given = '', value = ''] =
        /^([\w-]+)([!<>]=|[=<>:])([^=<>].*)$/.exec(word) ??
        refuse(`${quote(word)} is not a column, one of = != < > <= >=, and a value. Write, for example, age>30d.`);
      const [operator, amount] = [given === ':' ? '=' : given, amountOf(column, value)];
      if (/[<>]/.test(operator) && amount === undefined) {
        const form = DURATIONS.has(column) ? '24h or 30d' : TIMES.has(column) ? '2026-01-31' : '85 or 10G';
        refuse(`${column} is compared with a value such as ${form}, not ${quote(value)}.`);
      }
      return { column, operator, value: inOurWords(column, value), amount };
    });
}

/** A row without the column passes only `!=`. */
export function holds({ column, operator, value, amount = Number.NaN }: Condition, cell: unknown): boolean {
  if (operator === '=' || operator === '!=') {
    const equals = (part: unknown): boolean => value.split(',').some((one) => isEqual(column, one, part));
    return [cell].flat().some(equals) === (operator === '=');
  }
  if (operator === '<=' && TIMES.has(column) && isDuring(value, textOf(cell))) return true;
  const number = typeof cell === 'number' ? cell : numberIn(column, textOf(cell));
  return (
    (operator.endsWith('=') && number === amount) || (operator.startsWith('<') ? number < amount : number > amount)
  );
}

export function textOf(cell: unknown): string {
  return typeof cell === 'string' ? cell : (JSON.stringify(cell) ?? '');
}

function numberIn(column: string, text: string): number {
  // A guest that was never backed up is older than any limit.
  return column === 'backup_age' && text === 'none' ? Infinity : (amountOf(column, text) ?? Number.NaN);
}
