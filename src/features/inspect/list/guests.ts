import { readBackupAges } from '../../../cluster/backups/ages.ts';
import type { Context } from '../../../cluster/context.ts';
import { askGuests, warnOfHiddenGuests } from '../../../cluster/gaps.ts';
import { readConfig } from '../../../cluster/guest.ts';
import { readAddresses } from '../../../cluster/guests/addresses.ts';
import { selectGuests } from '../../../cluster/guests/find-guest.ts';
import { describeStrays } from '../../../cluster/guests/stray.ts';
import { describeSilence, type ListedGuest, withoutFormerNodes } from '../../../cluster/inventory.ts';
import { guestFigures, guestRow } from '../../../cluster/survey/guests.ts';
import type { Row } from '../../../cluster/survey/rows.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import { Failure } from '../../../core/errors.ts';
import { didYouMean, quote } from '../../../core/text.ts';
import { agentEnabled, macsOf } from '../../../pve/guest-config.ts';
import type { Listing } from './listing.ts';

const GUEST_COLUMNS = ['vmid', 'name', 'node', 'type', 'state', ...Object.keys(guestFigures.shape)];

/** Everyday words for a column, which are too far from its name to pass for a typo. */
const OTHER_WORDS: [RegExp, string][] = [
  [/^(ips?|ipv[46]|ip_?address(es)?)$/, 'addresses'],
  [/^status$/, 'state'],
  [/^(last_)?backups?$/, 'backup_age'],
];

function whyEmpty(field: string): string {
  if (field === 'addresses') return 'none of these guests has "addresses".';
  const word = OTHER_WORDS.find(([words]) => words.test(field))?.[1] ?? field;
  const suggestion = didYouMean(word, [...GUEST_COLUMNS, 'addresses', 'backup_age']);
  return `${quote(field)} is neither a column nor set in the config of any of these guests.${suggestion}`;
}

async function readFields(context: Context, guest: ListedGuest, fields: readonly string[], into: Row): Promise<void> {
  const config = await readConfig(context, guest);
  for (const field of fields) if (Object.hasOwn(config, field)) into[field] = config[field];
  if (!fields.includes('addresses') || guest.state !== 'running') return;
  if (guest.type === 'vm' && !agentEnabled(config)) throw new Failure('failed', 'the guest agent is not enabled.');
  into.addresses = await readAddresses(context, guest, macsOf(config));
}

/** The age is shown only if the call asked for it and it is known. */
function backupAgeOf({ backupAge }: ListedGuest): number | 'none' | undefined {
  if (backupAge?.atLeast === Infinity) return 'none';
  return Number.isFinite(backupAge?.atMost) ? backupAge?.atMost : undefined;
}

export async function listGuests(context: Context, scope: Scope): Promise<Listing> {
  const { inventory, node, storage, named } = scope;
  const guests = storage
    ? await selectGuests(context, { ...inventory, guests: scope.guests }, `storage:${storage}`)
    : scope.guests;
  for (const stray of describeStrays(inventory, guests)) context.warn(stray);
  const members = withoutFormerNodes(inventory);
  if (members.silent.size > 0 && (!node || members.silent.has(node))) {
    context.warn(
      `${describeSilence(members)}: the state of guests there is unknown, since what the cluster lists of them is stale. Names may be missing.`,
    );
  }
  await warnOfHiddenGuests(context);

  const byId = new Map<unknown, ListedGuest>(guests.map((guest) => [guest.vmid, guest]));
  const dated = named?.includes('backup_age') || guests.some(({ backupAge }) => backupAge) ? ['backup_age'] : [];
  const addBackupAges = async (rows: readonly Row[]): Promise<void> => {
    const ages = await readBackupAges(context, inventory);
    await ages.verify(rows.flatMap(({ vmid }) => byId.get(vmid) ?? []));
    for (const row of rows) {
      const guest = byId.get(row.vmid);
      row.backup_age = guest && backupAgeOf({ ...guest, backupAge: ages.of(guest) });
    }
    if (named?.includes('backup_age') && rows.some((row) => row.backup_age === undefined))
      context.warn('backup_age is unknown for some guests. They may have no backup, and pass no test of its age.');
  };
  const configured = new Set<unknown>();
  return {
    columns: [...GUEST_COLUMNS, ...dated],
    rows: guests.map((guest) => Object.assign(guestRow(guest), { backup_age: backupAgeOf(guest) })),
    costly: dated.length > 0 ? { columns: dated, fill: addBackupAges } : undefined,
    isUnread: ({ vmid }, column) =>
      column === 'template' ? byId.get(vmid)?.template === undefined : !configured.has(vmid),
    async addFields(rows, fields) {
      const rowOf = new Map(rows.map((row) => [row.vmid, row]));
      const shown = rows.flatMap(({ vmid }) => byId.get(vmid) ?? []);
      const read = await askGuests(context, { inventory, guests: shown }, fields.join(', '), (guest) =>
        readFields(context, guest, fields, rowOf.get(guest.vmid) ?? {}),
      );
      for (const { vmid } of read.keys()) configured.add(vmid);
      if (rows.length === 0 || read.size < rows.length) return;
      for (const field of fields.filter((name) => rows.every((row) => row[name] === undefined)))
        context.warn(whyEmpty(field));
    },
  };
}
