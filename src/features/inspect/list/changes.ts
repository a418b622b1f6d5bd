import type { Context } from '../../../cluster/context.ts';
import { type ListQuery, openScope } from '../../../cluster/survey/scope.ts';
import { clip } from '../../../core/text.ts';
import type { JournalRecord } from '../../../guard/journal.ts';
import { undoNote } from '../../../jobs/undo-note.ts';
import type { Listing } from './listing.ts';

interface ChangeRow extends Record<string, unknown> {
  guests?: number[];
}

function rowOf(record: JournalRecord & { args?: unknown }): ChangeRow {
  const { change, time, tool, caller, via, client, login, args } = record;
  return {
    change,
    time: time.replace(/\.\d+Z$/, 'Z'),
    tool,
    caller,
    via,
    client: client && `${client.name} ${client.version}`.trim(),
    login,
    args: clip(JSON.stringify(args ?? {}), 200).replaceAll('\n', ''),
  };
}

/** Another caller's arguments are private, and an error can quote the output of their command. */
function withoutDetails(row: ChangeRow): ChangeRow {
  return { ...row, args: undefined, error: undefined, undoable: row.undoable === undefined ? undefined : false };
}

/** The journal, a row for each change or refusal, newest first. */
export async function listChanges(context: Context, { select, node }: ListQuery): Promise<Listing> {
  const rows: ChangeRow[] = [];
  const byChange = new Map<string | undefined, ChangeRow>();
  const { records, cutAt } = context.journal.newest(['call', 'refusal', 'outcome', 'undo']);
  if (cutAt) context.warn(`only the changes after ${cutAt} were read. Older ones are in journal/ in the state folder.`);
  for (const record of records) {
    const row = byChange.get(record.change);
    if (record.event === 'refusal') {
      rows.push({ ...rowOf(record), outcome: 'refused', error: clip(record.error, 200) });
    } else if (record.event === 'call') {
      const begun = { ...rowOf(record), guests: record.guests, outcome: 'unfinished', undoable: false };
      rows.push(begun);
      byChange.set(record.change, begun);
    } else if (row && record.event === 'outcome') {
      Object.assign(row, { outcome: record.status, error: record.error && clip(record.error, 200) });
    } else if (row && record.event === 'undo') {
      const note = undoNote.safeParse(record.undo).data;
      if (!note || !('by' in note)) continue;
      row.undoable = true;
      if (note.vmid !== undefined) row.guests = [...new Set([...(row.guests ?? []), note.vmid])];
    }
  }
  const guests = select || node ? (await openScope(context, { select, node })).guests : undefined;
  const wanted = guests && new Set(guests.map(({ vmid }) => vmid));
  return {
    columns: [
      'change',
      'time',
      'tool',
      'caller',
      'via',
      'client',
      'login',
      'args',
      'guests',
      'outcome',
      'undoable',
      'error',
    ],
    rows: rows
      .filter((row) => !wanted || row.guests?.some((vmid) => wanted.has(vmid)))
      .map((row) => (row.caller === context.caller ? row : withoutDetails(row)))
      .reverse(),
  };
}
