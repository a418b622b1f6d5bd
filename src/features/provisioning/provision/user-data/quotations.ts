import { REDACTED } from '../../../../core/secrets.ts';

/** Cloud-init's own words. They are shown even if the user data has them too, or no error could be read. */
const OWN_WORDS = new Set(
  `a an and are as at be but by for from in is it no not of on or the to was were while with
  status extended done error errors degraded running recoverable warning deprecated detail boot code last update enabled
  failed failure failures failing invalid unexpected unknown missing command commands exit reason stdout stderr such
  cloud config init schema yaml line column type string object array boolean integer found exist exists permission denied
  module modules script scripts part user users data vendor group groups file files directory path content network
  bootcmd runcmd write package packages install upgrade apt get mounts ssh keys set password passwords hostname
  var lib log usr bin dev instance run redacted`.split(/\s+/),
);

/** Cloud-init decodes files and MIME parts, and may quote what they hold. */
function decodedParts(text: string): string[] {
  const runs = text.match(/[A-Za-z\d+/]{8,}(?:\r?\n *[A-Za-z\d+/]{16,})*/g) ?? [];
  return runs.map((run) => Buffer.from(run, 'base64').toString());
}

/**
 * Hides each word of cloud-init's message that comes from the user data. Any of them may be a secret, whatever its
 * shape. Parts of words count too, since cloud-init cuts and escapes what it quotes.
 */
export function withoutQuotations(message: string, userData: string): string {
  const source = [userData, ...decodedParts(userData)].join('\n').toLowerCase();
  const isQuoted = (word: string): boolean => {
    const parts = word.toLowerCase().match(/\\(?:[nrt]|x[\da-f]{2}|u[\da-f]{4})|[\p{L}\p{N}]+/gu);
    if (!parts) return word.length > 2 && source.includes(word);
    // A short part, such as an exit code, is found in almost any text by chance.
    const occurs = (part: string): boolean =>
      part.length > 2 ? source.includes(part) : new RegExp(`(?<![a-z\\d])${part}(?![a-z\\d])`).test(source);
    return parts.some((part) => (part.startsWith('\\') ? part.length > 2 : !OWN_WORDS.has(part) && occurs(part)));
  };
  return message.replace(/[^\s'"()[\]{},]+/g, (word) => (isQuoted(word) ? REDACTED : word));
}
