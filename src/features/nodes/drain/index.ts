export { requireEmpty } from './incoming.ts';
export { awaitFailback, moveAll } from './moves.ts';
export { placeGuests } from './placement.ts';
export { awaitReturn, departure, REBOOT, REBOOT_CLAIM, rebootNode, rebootRequest } from './power-cycle.ts';
export { PRIVILEGES as DRAIN_PRIVILEGES } from './privileges.ts';
