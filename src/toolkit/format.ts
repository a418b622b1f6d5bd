import { type GuestSummary, label } from '../cluster/guest.ts';
import type { Row } from '../cluster/survey/rows.ts';
import { inline } from '../core/text.ts';
import { formatDuration, formatSize } from '../core/units.ts';
import type { Table } from './blocks.ts';

export function guestLine(guest: GuestSummary): string {
  return `${label(guest)}, ${guest.type} on ${guest.node}, ${guest.state}`;
}

const perSecond = (bytes: number): string => `${formatSize(bytes)}/s`;

/** The fields that text shows with units. Config keys do not belong here, because they keep Proxmox's own units. */
const UNITS: Record<string, (value: number) => string> = {
  mem: formatSize,
  maxmem: formatSize,
  disk: formatSize,
  maxdisk: formatSize,
  size: formatSize,
  used: formatSize,
  avail: formatSize,
  total: formatSize,

  uptime: formatDuration,
  age: formatDuration,
  backup_age: formatDuration,
  duration: formatDuration,
  netin: perSecond,
  netout: perSecond,
  diskread: perSecond,
  diskwrite: perSecond,
  usage: (percent) => `${percent}%`,
  iowait: (percent) => `${percent}%`,
  cpu: (percent) => `${percent}%`,
};

export function cell(field: string, value: unknown): string {
  if (value === undefined) return '-';
  if (typeof value === 'number') return UNITS[field]?.(value) ?? String(value);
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
