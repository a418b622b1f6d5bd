import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { pveumScript } from '../../../src/cli/setup/enrolment.ts';
import { LEVELS } from '../../../src/pve/levels.ts';
import { addedBy } from '../../../src/service/levels.ts';
import { envFor, scratchFolder, startServer, VERSIONS } from '../../support/lab.ts';
import { startBench } from './bench.ts';

const page = readFileSync('docs/reference/privileges.md', 'utf8');

/** What each `pveum` command calls, and the names of its arguments, as in pveum's own table of commands. */
const COMMANDS: Record<string, [method: string, path: string, ...names: string[]]> = {
  'role add': ['POST', '/access/roles', 'roleid'],
  'user add': ['POST', '/access/users', 'userid'],
  'acl modify': ['PUT', '/access/acl', 'path'],
  'user token add': ['POST', '/access/users/{}/token/{}'],
};

/** The requests of a script, as a real shell splits its words. */
function requestsOf(script: string) {
  const output = execFileSync('sh', ['-c', `pveum() { printf '%s\\t' "$@"; echo; }\n${script}`], { encoding: 'utf8' });
  return output
    .trimEnd()
    .split('\t\n')
    .map((line) => {
      const [head = '', ...options] = line.split('\t--');
      const [command = '', [method, template, ...names] = []] =
        Object.entries(COMMANDS).find(([words]) => head.replaceAll('\t', ' ').startsWith(words)) ?? [];
      const args = head.slice(command.length + 1).split('\t');
      const path = template?.replaceAll('{}', () => args.shift() ?? '');
      const pairs = [...names.map((name) => [name, args.shift()]), ...options.map((option) => option.split('\t'))];
      return { method, path, params: Object.fromEntries(pairs) };
    });
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each(LEVELS)('docs/reference/privileges.md lists what %s adds', (level) => {
    const [, , , common = '', onEight = '', onNine = ''] =
      new RegExp(`^\\| \`${level}\` .*`, 'm').exec(page)?.[0].split('|') ?? [];
    const listed = `${common} ${version === 8 ? onEight : onNine}`.match(/\w+(\.\w+)+/g);
    expect(listed?.sort()).toEqual(addedBy(level, version).sort());
  });

  test.each([['read'], ['provision'], ['operate', '--pool', 'lab']])(
    'the printed commands for %s do what logging in does',
    async (...purpose) => {
      const flags = ['--level', ...purpose, '--token-name', 'laptop'];
      const [byLogin, byHand] = await Promise.all([startBench({ version }), startBench({ version })]);
      await byLogin.enrol(...flags);
      const { stdout } = await byHand.run(['--pveum', '--pve', `${version}`, ...flags]);
      expect(byHand.sim.connections).toBe(0);
      const root = await startServer(byHand.clock, envFor(byHand.sim, scratchFolder()), {});
      const replies = [];
      for (const request of requestsOf(stdout)) replies.push(await root.confirmed('pve_api', request));
      expect(replies.filter(({ failed }) => failed)).toEqual([]);
      expect(byHand.sim.state()).toEqual(byLogin.sim.state());

      // The script's last line takes it from there.
      const id = /--token-id '(.*)'\n$/.exec(stdout)?.[1] ?? '';
      const secret = replies.at(-1)?.data.data.value;
      await byHand.run([...byHand.trusting, '--token-id', id, '--token-secret-file', '-', '--yes'], secret);
      expect(byHand.entry()).toEqual({ ...byLogin.entry(), host: byHand.host });
    },
  );
});

test('the commands in docs/reference/privileges.md are the ones that setup prints', () => {
  expect(page).toContain(pveumScript({ level: 'read' }, 9, 'laptop'));
});
