import { encrypt } from 'unixcrypt';
import { Failure } from '../../../../core/errors.ts';

/** The hashes that Proxmox and cloud-init both take as they are. Both treat any other text as the password itself. */
const HASH = /^\$(?:1|2a|2y|5|6)\$[^:\s]+\$[^:\s]+$/;

/** The library gives a wrong hash, with which nobody could log in, for 64 bytes and each multiple of that. */
const MAX_BYTES = 63;

export function checkPassword(password: string): void {
  if (!HASH.test(password) && Buffer.byteLength(password) > MAX_BYTES)
    throw new Failure(
      'invalid_input',
      `config.cipassword may have ${MAX_BYTES} bytes beside user_data. Give a shorter one, or its hash from "openssl passwd -6".`,
    );
}

/** Others can read the ISO, so it holds only a salted hash, as Proxmox's own drive does. */
export function hashPassword(password: string): string {
  return HASH.test(password) ? password : encrypt(password);
}
