export const REDACTED = '[redacted]';

/** Removes our own credentials from text. */
export class Redactor {
  readonly #secrets = new Set<string>();

  add(secret: string): void {
    if (!secret) return;
    const asLatin1 = Buffer.from(secret).toString('latin1');
    for (const form of [secret, encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1), asLatin1])
      this.#secrets.add(form);
  }

  text(text: string): string {
    let clean = text;
    for (const secret of this.#secrets) clean = clean.replaceAll(secret, REDACTED);
    return clean;
  }
}
