/*
 * Runs every call that the README, docs/getting-started.md and docs/guides/ show, and fails if the page shows another
 * output. `npm run docs` fills the outputs in. An example is a block of this form, fenced by tildes since
 * results hold backticks:
 *
 *     ~~~mcp
 *     # What the user asked, if that helps
 *     > pve_clone {"vmid": "tpl-deb", "name": "web-b"}
 *     The result's text, up to the next call.
 *     ~~~
 *
 * A call takes one line. A page's calls run in order on one simulated cluster, with writes on. These words may follow
 * `mcp` on the fence:
 *
 *     default, homelab, enterprise   Start afresh on that estate.
 *     PVE_NAME=value                 Use a server with that setting, for this block only.
 *     fails                          The block's last call is an error. No other call may be one.
 *
 * Change ids and confirmation tokens are random, so a page shows stand-ins that depend only on the call. In a new call,
 * write CHANGE for the block's first change id and CONFIRM for the latest token; `npm run docs` replaces both.
 */
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { ESTATE_NAMES } from '../../src/cli/common/estate.ts';
import { type Lab, startLab } from '../support/lab.ts';

const guides = existsSync('docs/guides') ? readdirSync('docs/guides').map((name) => `docs/guides/${name}`) : [];
const pages = ['README.md', 'docs/getting-started.md', ...guides]
  .filter((path) => existsSync(path))
  .map((path) => ({ path, text: readFileSync(path, 'utf8') }));

const BLOCK = /^(~~~mcp\b.*\n[^]*?^~~~$)/m;

/** Pairs the random ids of a run with the stand-ins that its page shows. */
class StandIns {
  readonly #shown = new Map<string, string>();

  /** A stand-in has the length and the alphabet of its id. */
  add(id: string | undefined, call: string) {
    if (!id || this.#shown.has(id)) return;
    const alphabet = id.length === 10 ? '0123456789abcdefghjkmnpqrstvwxyz' : '0123456789abcdef';
    const bytes = createHash('sha256').update(`${id.length}${call}`).digest().subarray(0, id.length);
    const standIn = [...bytes].map((byte) => alphabet[byte % alphabet.length]).join('');
    if ([...this.#shown.values()].includes(standIn)) this.add(id, `${call} again`);
    else this.#shown.set(id, standIn);
  }

  show(text: string) {
    return [...this.#shown].reduce((result, [id, standIn]) => result.replaceAll(id, standIn), text);
  }

  real(text: string) {
    return [...this.#shown].reduce((result, [id, standIn]) => result.replaceAll(standIn, id), text);
  }
}

/** The block as it should read, with the output of each call. */
async function run(block: string, words: string[], lab: Lab, ids: StandIns) {
  const settings = words.filter((word) => word.startsWith('PVE_')).map((word) => word.split(/=(.*)/s));
  const server = settings.length > 0 ? await lab.connect({ env: Object.fromEntries(settings) }) : lab;
  const [opening = '', ...calls] = block.slice(0, -3).split(/^> (?=pve_)/m);
  expect(calls, block).not.toEqual([]);
  const shown = [];
  let change = '';
  let confirm = '';
  for (const [index, written] of calls.entries()) {
    const [line = ''] = written.split('\n');
    const call = ids.real(line).replaceAll('CHANGE', change).replaceAll('CONFIRM', confirm);
    const [tool = '', args = ''] = call.split(/ (.*)/);
    const { text, data, failed } = await server.call(tool, JSON.parse(args));
    expect(failed, `${line}\n${text}`).toBe(words.includes('fails') && index === calls.length - 1);
    for (const id of [data?.change, data?.handle, data?.confirm]) ids.add(id, ids.show(call));
    change ||= data?.change ?? '';
    confirm = data?.confirm ?? confirm;
    shown.push(ids.show(`> ${call}\n${text.trimEnd()}\n`));
  }
  return `${opening}${shown.join('\n')}~~~`;
}

test.each(pages)('$path shows what its calls answer (npm run docs fills that in)', async ({ path, text }) => {
  const parts = text.split(BLOCK);
  const ids = new StandIns();
  let lab: Lab | undefined;
  for (const [index, part] of parts.entries()) {
    if (index % 2 === 0) {
      expect(part, 'A call belongs in an mcp block').not.toMatch(/^(> )?pve_\w+ +\{/m);
      continue;
    }
    const words = part.slice(0, part.indexOf('\n')).split(' ');
    const estate = ESTATE_NAMES.find((name) => words.includes(name));
    if (estate || !lab) lab = await startLab({ estate });
    parts[index] = await run(part, words, lab, ids);
  }
  await expect(parts.join('')).toMatchFileSnapshot(resolve(path));
});
