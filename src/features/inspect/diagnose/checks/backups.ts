import { readBackupAges } from '../../../../cluster/backups/ages.ts';
import { readEnabledJobs } from '../../../../cluster/backups/backup-jobs.ts';
import { formatDuration } from '../../../../core/units.ts';
import type { Check } from './check.ts';
import { type Draft, onGuests, selectorOf, selectorWithout } from './finding.ts';

/** This allows for a weekly job, and a day to run it. */
const RECENT_DAYS = 8;
/** Backing up more guests at once is not suggested, since someone should plan that load. */
const MOST_TO_BACK_UP = 10;

export const backups: Check = {
  name: 'backups',
  async run(context, { inventory, live }) {
    const guests = live.guests.filter(({ template }) => !template);
    if (guests.length === 0) return [];
    const ages = await readBackupAges(context, inventory);
    await ages.verify(guests);
    // `atLeast` is 0 wherever a newer backup may be hidden.
    const overdue = guests.filter((guest) => ages.of(guest).atLeast > RECENT_DAYS * 86_400);
    if (overdue.length === 0) return [];
    const jobs = await readEnabledJobs(context);
    const signs = overdue.map((guest) => {
      const { atLeast, atMost } = ages.of(guest);
      const age = `${atLeast < atMost ? 'at least ' : ''}${formatDuration(atLeast)}`;
      const none = ages.hasUnread ? 'no backup is on a storage that its node can reach' : 'no backup exists';
      const newest = atLeast === Infinity ? none : `the newest is ${age} old`;
      return {
        guest,
        seen: jobs?.every(({ covers }) => covers(guest) === false) ? `${newest}; in no backup job` : newest,
      };
    });
    const report = (stopped: boolean): Draft[] =>
      onGuests(
        signs.filter(({ guest }) => (guest.state === 'stopped') === stopped),
        (found, _, leftOut) => {
          const broad = `backup_age:>${RECENT_DAYS}d !type:template ${stopped ? '' : '!'}state:stopped`;
          const select = selectorWithout(broad, found, leftOut);
          const fixChanges = found.length <= MOST_TO_BACK_UP;
          return {
            severity: stopped ? 'info' : 'warning',
            problem: `${stopped ? 'stopped, with ' : ''}no backup from the last ${RECENT_DAYS} days`,
            fix: fixChanges
              ? { tool: 'pve_backup', args: { vmid: selectorOf(found) } }
              : { tool: 'pve_list', args: { select, ...(live.node && { node: live.node }) } },
            fixChanges,
          };
        },
      );
    return [...report(false), ...report(true)];
  },
};
