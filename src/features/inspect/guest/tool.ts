import { guestFigures } from '../../../cluster/survey/guests.ts';
import { inline } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { cell, guestLine } from '../../../toolkit/format.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { guestDetails, readGuestDetails } from './guest-details.ts';

function block(title: string, values: Record<string, unknown> = {}): string[] {
  const lines = Object.entries(values).map(([key, value]) => `  ${key}: ${cell('', value)}`);
  return lines.length > 0 ? [`${title}:`, ...lines] : [];
}

const view = defineView(guestDetails, {
  text(guest) {
    const figures = guestFigures
      .keyof()
      .options.flatMap((key) => (guest[key] === undefined ? [] : `${key} ${cell(key, guest[key])}`));
    const facts = {
      os: guest.os,
      addresses: guest.addresses,
      filesystems: guest.filesystems?.map(
        ({ mount, used, total }) => `${inline(mount)} ${formatSize(used)} of ${formatSize(total)}`,
      ),
      snapshots: guest.snapshots?.map(({ name, time }) => (time ? `${name} (${time})` : name)),
      last_backup: guest.last_backup,
      firewall: guest.firewall,
    };
    return [
      guestLine(guest),
      figures.join(', '),
      ...Object.entries(facts).flatMap(([key, value]) => (value === undefined ? [] : `${key}: ${cell(key, value)}`)),
      ...block('pending until a restart', guest.pending),
      ...block('config', guest.config),
    ].join('\n');
  },
});

export const guestTool = defineReading({
  name: 'pve_guest',
  title: 'Inspect a guest',
  description:
    "One guest's live state, config, pending changes, IP addresses, OS, filesystem use, snapshots, last backup, HA and firewall. For many use pve_list. Needs VM.Audit.",
  parameters: { vmid: oneGuest },
  read: async ({ vmid }, call) => ({ fields: await readGuestDetails(call, vmid) }),
  view,
});
