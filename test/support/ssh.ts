import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { scratchFolder, startLab } from './lab.ts';

/** Records its arguments and environment, then gives its last argument to a shell, as sshd does. It connects nowhere. */
const SSH = `here=\${0%/bin/ssh}
printf '%s\\0' "$@" >"$(mktemp "$here/calls/ssh-$(date +%s%N)-XXXX")"
env >"$here/env"
for line do :; done
[ ! -f "$here/before" ] || . "$here/before"
exec sh -c "$line"`;

const PCT = `here=\${0%/bin/pct}
printf '%s\\0' "$@" >"$(mktemp "$here/calls/pct-$(date +%s%N)-XXXX")"
shift 3
exec "$@"`;

/** Puts fake `ssh` and `pct` programs first on PATH. Commands "on a node" and "in a container" run on this machine. */
export function fakeSsh() {
  const here = scratchFolder();
  for (const folder of ['bin', 'calls']) mkdirSync(join(here, folder));
  const install = (name: string, script: string) =>
    writeFileSync(join(here, 'bin', name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  install('ssh', SSH);
  install('pct', PCT);
  vi.stubEnv('PATH', `${join(here, 'bin')}${delimiter}${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return {
    here,
    install,
    env: { PVE_SSH_ENABLED: 'true', PVE_NODE_HOSTS: 'oak:127.0.0.1,elm:127.0.0.2,ash:127.0.0.3' },
    /** Shell code that `ssh` runs before the remote line, which is in `$line`. */
    before: (script: string) => writeFileSync(join(here, 'before'), script),
    calls: (program = 'ssh') =>
      readdirSync(join(here, 'calls'))
        .filter((name) => name.startsWith(program))
        .sort()
        .map((name) =>
          readFileSync(join(here, 'calls', name), 'utf8')
            .split('\0')
            .slice(0, -1),
        ),
    environment: () => readFileSync(join(here, 'env'), 'utf8'),
    has: (name: string) => existsSync(join(here, name)),
  };
}

export async function startSshLab(options: Parameters<typeof startLab>[0] = {}) {
  const ssh = fakeSsh();
  return { ssh, ...(await startLab({ ...options, env: { ...ssh.env, ...options.env } })) };
}
