import { guestFigures } from '../../../cluster/survey/guests.ts';
import { inline } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { cell, guestLine, hiddenLine, pendingHint } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';
import { guestDetails } from './guest-details.ts';

function section(title: string, values: Record<string, unknown> = {}): string[] {
  const lines = Object.entries(values).map(([key, value]) => `  ${key}: ${cell('', value)}`);
  return lines.length > 0 ? [`${title}:`, ...lines] : [];
}

export const view = defineView(guestDetails, {
  blocks(guest) {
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
      ...hiddenLine(guest.hidden_from_login),
      ...section('pending until a restart', guest.pending),
      ...pendingHint(Object.keys(guest.pending ?? {})),
      ...section('config', guest.config),
    ];
  },
});
