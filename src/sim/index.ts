export { realClock, type SimClock } from './common/clock.ts';
export { PveError } from './common/errors.ts';
export { ESTATES, type EstateName } from './estates/index.ts';
export type { FaultEffect, SimFault, SimRequest } from './http/faults.ts';
export type { GuestSpec } from './model/estate.ts';
export type { SimGuest } from './model/guest.ts';
export type { SimState } from './model/state.ts';
export type { SimOptions, Simulator, TokenCredentials } from './simulator.ts';
export { startSimulator } from './simulator.ts';
