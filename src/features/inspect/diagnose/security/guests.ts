import { askGuests } from '../../../../cluster/gaps.ts';
import { atMost, sharedRead } from '../checks/check.ts';
import { configOf } from '../checks/configs.ts';

const MOST_GUESTS = 2000;

/** The configs of the guests in question. Templates are left out, since they never run. */
export const readConfigs = sharedRead((context, target) => {
  const { inventory, live, deadline } = target;
  const guests = atMost(
    context,
    MOST_GUESTS,
    live.guests.filter(({ template }) => !template),
  );
  return askGuests(context, { inventory, guests }, 'config', (guest) => configOf(context, target, guest), deadline);
});
