import { homedir } from 'node:os';

export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[/\\])/, () => homedir());
}

/** Removes the spaces, invisible characters and quotes that come with a pasted value. */
export function trimPasted(text: string): string {
  const visible = text
    .replace(/[\u200b\u200e\u200f\u2060]/g, '')
    .replaceAll('\u00a0', ' ')
    .trim();
  return visible.replace(/^(?:(["'`])(.*)\1|[“„‘](.*)[”“’])$/s, '$2$3').trim();
}
