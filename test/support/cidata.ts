import type { Simulator } from '../../src/sim/index.ts';

export const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me';

/** The ISOs with user data that are on any storage. */
export function cidataIsos(sim: Simulator) {
  return ['local', 'nas'].flatMap((id) => sim.storage(id).files).filter(({ name }) => name.includes('cidata'));
}

/** The files in the root of an ISO's Joliet tree. The system tests use readers that are not ours. */
export function filesOf(iso: Buffer = Buffer.alloc(0)): Record<string, string> {
  const contentOf = (record: Buffer) =>
    iso.subarray(record.readUInt32LE(2) * 2048).subarray(0, record.readUInt32LE(10));
  const files: Record<string, string> = {};
  for (let rest = contentOf(iso.subarray(17 * 2048 + 156)).subarray(68); rest[0]; rest = rest.subarray(rest[0])) {
    const name = Buffer.from(rest.subarray(33, 33 + rest.readUInt8(32))).swap16();
    files[name.toString('utf16le')] = contentOf(rest).toString();
  }
  return files;
}
