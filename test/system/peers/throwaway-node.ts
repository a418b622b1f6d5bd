import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';
import { shellWord } from '../../../src/core/text.ts';
import { scratchFolder } from '../../support/lab.ts';
import { installed } from './programs.ts';
import { startSshd } from './sshd.ts';

/** It becomes the first process of the new namespaces. When its input closes, the kernel ends all the others. */
const ENTER = `read -r pid _ </proc/self/stat
mount --bind /usr usr
mount -o remount,bind,ro usr
mount --bind local usr/local
mount -t proc proc proc
for device in null zero urandom; do mount --bind /dev/$device dev/$device; done
ip link set lo up
exec chroot . /bin/sh -c 'echo "$0"; read -r _' "$pid"`;

const MARKER = '/throwaway-node';

export interface Package {
  name: string;
  version: string;
  /** Further lines of its control file. */
  control?: string;
  /** Those under /etc are conffiles. */
  files?: Record<string, string>;
  postinst?: string;
}

function put(file: string, content: string, mode = 0o644) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content, { mode });
}

/** Builds the package into `repository`, and gives its entry for the index. */
function build(repository: string, { name, version, control = '', files = {}, postinst }: Package) {
  const tree = scratchFolder();
  const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: test\n${control && `${control}\n`}Description: test\n`;
  put(join(tree, 'DEBIAN/control'), fields);
  for (const [path, content] of Object.entries(files)) put(join(tree, path), content);
  const conffiles = Object.keys(files).filter((path) => path.startsWith('/etc/'));
  put(join(tree, 'DEBIAN/conffiles'), conffiles.map((path) => `${path}\n`).join(''));
  if (postinst) put(join(tree, 'DEBIAN/postinst'), `#!/bin/sh\n${postinst}\n`, 0o755);
  const file = `${name}_${version.replace(':', '_')}.deb`;
  execFileSync('/usr/bin/dpkg-deb', ['--root-owner-group', '-Znone', '-b', tree, join(repository, file)]);
  const bytes = readFileSync(join(repository, file));
  return `${fields}Filename: ./${file}\nSize: ${bytes.length}\nSHA256: ${createHash('sha256').update(bytes).digest('hex')}\n`;
}

/**
 * A node for real apt and dpkg, behind a real sshd. It has its own user, mount, network and process namespaces, and a
 * root folder with its own /etc and /var. Of this machine it sees only /usr, read-only. sshd forces every command into
 * it, and its only repository is a folder.
 */
export async function startThrowawayNode() {
  const root = scratchFolder();
  const at = (path: string) => join(root, path);
  const write = (path: string, content: string, mode?: number) => put(at(path), content, mode);
  const folders =
    'usr local/bin proc tmp repo etc/apt/preferences.d var/lib/dpkg/updates var/lib/dpkg/info var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt';
  for (const folder of folders.split(' ')) mkdirSync(at(folder), { recursive: true });
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) symlinkSync(`usr/${name}`, at(name));
  for (const path of [MARKER, 'dev/null', 'dev/zero', 'dev/urandom', 'var/lib/dpkg/status']) write(path, '');
  write('etc/passwd', 'root:x:0:0::/:/bin/sh\n');
  write('etc/group', 'root:x:0:\n');
  write('etc/apt/sources.list', 'deb [trusted=yes] file:/repo ./\n');
  write('etc/apt/apt.conf.d/sandbox', 'APT::Sandbox::User "root";\n');

  const unshare = installed('/usr/bin/unshare', 'apt-get install util-linux');
  const env = { PATH: '/usr/sbin:/usr/bin' };
  const first = spawn(unshare, ['-rmnpf', '--kill-child', '/bin/sh', '-ec', ENTER], {
    cwd: root,
    env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const ended = once(first, 'close');
  onTestFinished(async () => {
    first.stdin.end();
    await ended;
  });
  const pid = Number(String(await Promise.race([once(first.stdout, 'data'), ended.then(() => 'none')])));
  if (!pid) throw new Error('the namespaces could not be made. These tests need user namespaces.');

  const enter = ['-t', `${pid}`, '-U', '-m', '-n', '-p', '-r', '-w', '--preserve-credentials', '/bin/sh', '-c'];
  const inside = [...enter, `test -f ${MARKER} && exec /bin/sh -c "$0"`];
  const sshd = await startSshd(`exec /usr/bin/nsenter ${inside.map(shellWord).join(' ')} "$SSH_ORIGINAL_COMMAND"`);
  const sh = (line: string) =>
    execFileSync('/usr/bin/nsenter', [...inside, line], { env, encoding: 'utf8', stdio: 'pipe' });
  // apt would link to an index that is not compressed, and so see changes without a refresh.
  const publish = (...packages: Package[]) =>
    writeFileSync(at('repo/Packages.gz'), gzipSync(packages.map((each) => build(at('repo'), each)).join('\n')));

  return {
    sshd,
    sh,
    write,
    /** Replaces what the repository offers. */
    publish,
    read: (path: string) => readFileSync(at(path), 'utf8'),
    has: (path: string) => existsSync(at(path)),
    install(...packages: Package[]) {
      publish(...packages);
      sh('dpkg -i /repo/*.deb');
    },
    versions: () => sh(`dpkg-query -W -f '\${Package} \${Version} \${db:Status-Status}\\n'`).trim().split('\n'),
  };
}
