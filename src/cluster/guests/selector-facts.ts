import { type Selectable, type Selector, type SelectorKey, selects } from '../../core/selector.ts';
import { disksOf } from '../../pve/guest-config.ts';
import { readBackupAges } from '../backups/ages.ts';
import { readEnabledJobs } from '../backups/backup-jobs.ts';
import type { Context } from '../context.ts';
import { askGuests } from '../gaps.ts';
import { readConfig } from '../guest.ts';
import type { Inventory, ListedGuest } from '../inventory.ts';
import { watchingNodes } from '../node-watch.ts';

type Facts = (guest: ListedGuest) => Pick<Selectable, 'storages' | 'backupAge' | 'backupJobs'>;
type FactReader = (context: Context, inventory: Inventory, undecided: ListedGuest[]) => Promise<Facts>;

/** The cheapest fact is read first, since it may decide some guests and so save the later reads. */
const READERS: [SelectorKey, FactReader][] = [
  [
    'backup_job',
    async (context) => {
      const jobs = await readEnabledJobs(context);
      return (guest) => ({ backupJobs: jobs && new Map(jobs.map(({ row, covers }) => [row.id, covers(guest)])) });
    },
  ],
  [
    'backup_age',
    async (context, inventory) => {
      const ages = await readBackupAges(context, inventory);
      return (guest) => ({ backupAge: ages.of(guest) });
    },
  ],
  [
    'backup_age',
    async (context, inventory, guests) => {
      const ages = await readBackupAges(context, inventory);
      await ages.verify(guests);
      return (guest) => ({ backupAge: ages.of(guest) });
    },
  ],
  [
    'storage',
    async (context, inventory, guests) => {
      const configs = await askGuests(context, { inventory, guests }, 'disks', (guest) => readConfig(context, guest));
      return (guest) => {
        const config = configs.get(guest);
        const disks = config && disksOf(config).filter(({ role }) => role !== 'cdrom');
        return { storages: disks?.flatMap(({ storage }) => storage ?? []) };
      };
    },
  ],
];

/** Adds the facts that are expensive to read to the guests, but only where the selector needs them to decide. */
export async function withSelectorFacts(
  caller: Context,
  inventory: Inventory,
  selector: Selector,
): Promise<ListedGuest[]> {
  const context = watchingNodes(caller);
  const keys = new Set(selector.alternatives.flat().map(({ key }) => key));
  let { guests } = inventory;
  for (const [, read] of READERS.filter(([key]) => keys.has(key))) {
    const undecided = guests.filter((guest) => selects(selector, guest) === undefined);
    if (undecided.length === 0) break;
    const factsOf = await read(context, inventory, undecided);
    guests = guests.map((guest) => ({ ...guest, ...factsOf(guest) }));
  }
  return guests;
}
