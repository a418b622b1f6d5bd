export type { SimClock, SimTimings } from './clock.ts';
export type { FaultEffect, SimFault, SimRequest } from './http/faults.ts';
export type { Acl } from './model/access.ts';
export type { GuestSpec } from './model/estate.ts';
export type { ProgramResult, SimGuest, SimInterface, SimProgram, SimSnapshot } from './model/guest.ts';
export type { SimFile, SimStorage, StorageSpec } from './model/storage.ts';
export type { SimTask, SimTaskFault } from './model/tasks.ts';
export type { SimOptions, Simulator, TokenCredentials, UserCredentials } from './simulator.ts';
export { startSimulator } from './simulator.ts';
