import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { shellWord, some } from '../../core/text.ts';
import type { Result } from '../../ops/operation.ts';
import type { Reply } from '../../tools/reply.ts';
import { layOut } from './layout.ts';
import { painter, print, tell, warn } from './terminal.ts';
import { forPeople } from './wording.ts';

const unfinished = z.object({
  handle: z.string(),
  progress: z.string().optional(),
  steps: z.array(z.string()).optional(),
});
const logPage = z.object({ lines: z.array(z.string()) });

export function showFailure(text: string): void {
  const paint = painter(process.stderr);
  tell(`pve-mcp: ${forPeople(text).replace(/^\w+:/, (code) => paint('red', code))}`);
}

export function showWarnings({ warnings = [] }: Result): void {
  for (const warning of warnings) warn(forPeople(warning));
}

/** The work is not over, and this process will not do the rest. */
export function showHowToGoOn(result: Result, cluster: unknown): void {
  const { handle, progress, steps = [] } = unfinished.parse(result);
  const target = `${shellWord(handle)}${typeof cluster === 'string' ? ` --cluster ${shellWord(cluster)}` : ''}`;
  tell(`Stopped waiting${progress ? ` (${progress})` : ''}. What has been started goes on.`, 'yellow');
  if (steps.length > 0) tell(`Finished so far: ${some(steps)}`);
  tell(`  to see how it ends:  pve-mcp wait ${target}`);
  tell(`  to stop it:          pve-mcp cancel ${target}`);
  if (!handle.startsWith('UPID:')) tell('  to do the rest:      repeat the command, before the job has ended');
}

/** Without the warnings at its end, which go to stderr. */
function bodyOf({ text, result }: Reply): string {
  const warnings = (result?.warnings ?? []).map((warning) => `\nwarning: ${warning}`).join('');
  return warnings && text.endsWith(warnings) ? text.slice(0, -warnings.length) : text;
}

export function showUnconfirmed(reply: Reply): void {
  tell(bodyOf(reply).replace(/^.*/, 'pve-mcp: this needs confirmation, so nothing was changed. It would:'));
  tell('Add --yes, or run it at a terminal.');
}

export function keepPicture(png: string): void {
  const file = join(mkdtempSync(join(tmpdir(), 'pve-mcp-')), 'screen.png');
  writeFileSync(file, Buffer.from(png, 'base64'));
  tell(`The picture is in ${file}`);
}

/** Prints a finished result. A last line that only counts rows goes to stderr, and only if there are more. */
export async function showResult(reply: Reply, result: Result): Promise<void> {
  const { png } = reply;
  const { isTTY } = process.stdout;
  if (png && !isTTY) return print(Buffer.from(png, 'base64'));
  const body = bodyOf(reply);
  const isPage = typeof result.offset === 'number' && typeof result.total === 'number';
  const footerAt = isPage ? body.lastIndexOf('\n') + 1 : body.length + 1;
  const rows = body.slice(0, Math.max(0, footerAt - 1));
  const lines = logPage.safeParse(result).data?.lines;
  if (lines) await print(lines.map((line) => `${line}\n`).join(''));
  else if (rows) await print(`${layOut(rows, painter(process.stdout), isTTY)}\n`);
  if (isPage && (isTTY || result.next_offset !== undefined))
    tell(body.slice(footerAt).replace(/\boffset (?=\d+$)/, '--offset '), 'dim');
  if (png) keepPicture(png);
}
