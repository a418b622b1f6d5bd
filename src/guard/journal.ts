import * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import { mapStrings } from '../core/json.ts';
import { newId, type StateFolder } from '../core/state-folder.ts';
import { clip } from '../core/text.ts';
import { formatTime } from '../core/units.ts';
import { approval } from './approval.ts';
import type { Redactor } from './redaction.ts';

const FORMAT = 1;
const LONGEST_VALUE = 16_000;

const journalEvent = z.discriminatedUnion('event', [
  z.object({
    event: z.literal('call'),
    args: z.unknown(),
    guests: z.array(z.number()),
    concerns: z.array(z.string()),
    identities: approval.shape.guests,
  }),
  z.object({
    event: z.literal('request'),
    method: z.string(),
    path: z.string(),
    params: z.unknown(),
    effects: z.array(z.string()),
  }),
  z.object({
    event: z.literal('reply'),
    path: z.string(),
    task: z.string().optional(),
    /** Of a command that the guest agent has started. */
    pid: z.number().optional(),
    error: z.string().optional(),
  }),
  z.object({
    event: z.literal('ssh'),
    node: z.string(),
    /** As `user@address`. */
    to: z.string(),
    container: z.number().optional(),
    argv: z.array(z.string()),
    effects: z.array(z.string()),
  }),
  z.object({
    event: z.literal('exit'),
    node: z.string(),
    container: z.number().optional(),
    code: z.number().optional(),
    error: z.string().optional(),
  }),
  /** A later one with the same key replaces an earlier. */
  z.object({ event: z.literal('undo'), key: z.string(), undo: z.unknown() }),
  z.object({
    event: z.literal('outcome'),
    status: z.string(),
    steps: z.array(z.string()),
    error: z.string().optional(),
  }),
  z.object({ event: z.literal('refusal'), args: z.unknown(), error: z.string() }),
]);

const author = z.object({ caller: z.string(), tool: z.string(), change: z.string().optional() });
const journalRecord = z.intersection(
  author.extend({ format: z.literal(FORMAT), time: z.string(), login: z.string(), hosts: z.array(z.string()) }),
  journalEvent,
);

export type JournalEvent = z.infer<typeof journalEvent>;
export type Author = z.infer<typeof author>;
export type JournalRecord = z.infer<typeof journalRecord>;

export interface JournalSetting {
  state: StateFolder;
  clock: Clock;
  redactor: Redactor;
  login: string;
  hosts: string[];
  cluster?: string;
  /** Gets each record too, for collection on another machine. */
  echo(line: string): void;
}

/** What was changed or refused. One file for each process, so that no two write to one. docs/security.md gives the format. */
export class Journal {
  readonly #file: string;

  constructor(private readonly setting: JournalSetting) {
    this.#file = `journal/${formatTime(setting.clock.now()).replaceAll(':', '')}-${newId()}.jsonl`;
  }

  /** Throws unless the record is on disk. For what is about to be done. */
  intend(by: Author, event: JournalEvent): void {
    const record = this.#record(by, event);
    this.setting.state.appendLine(this.#file, record, true);
    this.setting.echo(JSON.stringify(record));
  }

  /** For what has happened, and stays so whether or not it can be written down. */
  note(by: Author, event: JournalEvent): void {
    const record = this.#record(by, event);
    this.setting.echo(JSON.stringify(record));
    try {
      this.setting.state.appendLine(this.#file, record);
    } catch {
      // It has gone to the echo, and the next intent will be refused.
    }
  }

  /** This cluster's records from all processes, oldest first; with `change`, only that one's. */
  read(change?: string): JournalRecord[] {
    const { state, hosts } = this.setting;
    const files = state
      .list('journal')
      .filter((name) => name.endsWith('.jsonl'))
      .sort();
    return files
      .flatMap((name) => state.readLines(`journal/${name}`, change))
      .flatMap((line) => journalRecord.safeParse(line).data ?? [])
      .filter(
        (record) =>
          record.hosts.some((host) => hosts.includes(host)) && (change === undefined || record.change === change),
      )
      .sort((a, b) => a.time.localeCompare(b.time));
  }

  #record({ caller, tool, change }: Author, event: JournalEvent): unknown {
    const { clock, redactor, login, hosts, cluster } = this.setting;
    const record = {
      format: FORMAT,
      time: new Date(clock.now()).toISOString(),
      caller,
      cluster,
      login,
      hosts,
      tool,
      change,
      ...event,
    };
    // An undo is kept whole, since it is written back.
    return mapStrings(record, (text) => clip(redactor.text(text), event.event === 'undo' ? Infinity : LONGEST_VALUE));
  }
}
