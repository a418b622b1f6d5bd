import { type GuestSummary, label } from '../cluster/guest.ts';
import type { Row } from '../cluster/survey/rows.ts';
import { inline } from '../core/text.ts';
import { formatDuration, formatSize } from '../core/units.ts';
import { type Block, hint, type Table } from './blocks.ts';
import { type Unit, unitOf } from './units.ts';

export function guestLine(guest: GuestSummary): string {
  return `${label(guest)}, ${guest.type} on ${guest.node}, ${guest.state}`;
}

export function pendingHint(keys: readonly string[]): Block[] {
  return keys.length > 0 ? [hint('Pending settings take effect when pve_power starts or reboots the guest.')] : [];
}

export function hiddenLine(parts?: readonly string[]): string[] {
  return parts ? [`hidden from this login: ${parts.join(', ')}`] : [];
}

const WITH_UNIT: Record<Unit, (value: number) => string> = {
  bytes: formatSize,
  seconds: formatDuration,
  'bytes/s': (bytes) => `${formatSize(bytes)}/s`,
  percent: (percent) => `${percent}%`,
};

export function cell(field: string, value: unknown): string {
  if (value === undefined) return '-';
  const unit = unitOf(field);
  if (typeof value === 'number') return unit ? WITH_UNIT[unit](value) : String(value);
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => cell(field, item)).join(',') : 'none';
  return typeof value === 'string' ? inline(value) : JSON.stringify(value);
}

/** A column that no row fills is left out. */
export function table(rows: readonly Row[]): Table {
  const keysOf = (row: Row): string[] => Object.keys(row).filter((key) => row[key] !== undefined);
  // The row with the most fields sets the order of the columns.
  const columns = [
    ...new Set(
      rows
        .map(keysOf)
        .sort((a, b) => b.length - a.length)
        .flat(),
    ),
  ];
  return { kind: 'table', columns, rows: rows.map((row) => columns.map((column) => cell(column, row[column]))) };
}
