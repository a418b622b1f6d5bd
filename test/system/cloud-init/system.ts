import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { scratchFolder } from '../../support/lab.ts';
import { installed, run } from '../peers/programs.ts';

const PACKAGES = resolve('.cache/cloud-init');

/** A user namespace may not mount ISO 9660, so libarchive reads the disc for cloud-init. The real blkid identifies it. */
const PROGRAMS = {
  'cloud-init':
    'PYTHONPATH=/opt/packages/usr/lib/python3/dist-packages exec /usr/bin/python3 /opt/packages/usr/bin/cloud-init "$@"',
  blkid: 'exec /usr/sbin/blkid "$@" /dev/sr0',
  mount:
    'for folder; do :; done; case "$*" in *" /dev/sr0 "*) exec bsdtar -xf /dev/sr0 -C "$folder" ;; *) exit 32 ;; esac',
  umount: 'find "$1" -mindepth 1 -delete',
  'systemd-detect-virt': 'case "$*" in *--container*) exit 1 ;; *) echo kvm ;; esac',
  dhclient: 'echo "$*" >>/dhcp-requests',
};

/** With `None` in the list, as in many images, a boot without data counts as a new instance. The rest needs a disk or apt. */
const IMAGE_SETTINGS = `datasource_list: [NoCloud, None]
ssh_genkeytypes: [ed25519]
growpart: {mode: "off"}
resize_rootfs: false
locale: "off"
grub_dpkg: {enabled: false}
no_ssh_fingerprints: true
ssh: {emit_keys_to_console: false}
`;

/**
 * A root folder with Debian's cloud-init, which boots in its own user, mount, network, host name, IPC and process
 * namespaces. Of this machine it sees only /usr, read-only.
 */
export function throwawaySystem() {
  installed(PACKAGES, 'test/system/cloud-init/fetch-packages.sh');
  installed('/usr/bin/bsdtar', 'apt-get install libarchive-tools');
  installed('/usr/bin/fakeroot-sysv', 'apt-get install fakeroot');
  const root = scratchFolder();
  const at = (path: string) => join(root, path);
  function write(path: string, content: string | Buffer, mode = 0o644) {
    mkdirSync(dirname(at(path)), { recursive: true });
    writeFileSync(at(path), content, { mode });
  }
  for (const folder of 'usr proc sys run tmp home root sbin var/log var/tmp etc/ssh etc/sudoers.d etc/skel'.split(' '))
    mkdirSync(at(folder), { recursive: true });
  for (const name of ['bin', 'lib', 'lib64']) symlinkSync(`usr/${name}`, at(name));
  cpSync(PACKAGES, at('opt/packages'), { recursive: true, verbatimSymlinks: true });
  cpSync(join(PACKAGES, 'etc/cloud'), at('etc/cloud'), { recursive: true });
  for (const name of ['ifup', 'ifdown', 'ifquery']) symlinkSync('/opt/packages/sbin/ifup', at(`sbin/${name}`));
  symlinkSync('/usr/bin/ip', at('sbin/ip'));
  symlinkSync('/usr/local/sbin/dhclient', at('sbin/dhclient'));
  for (const [name, script] of Object.entries(PROGRAMS)) write(`local/sbin/${name}`, `#!/bin/sh\n${script}\n`, 0o755);
  for (const path of 'throwaway-system dev/null dev/zero dev/urandom dev/console etc/login.defs etc/sudoers'.split(' '))
    write(path, '');
  for (const hooks of ['pre-up', 'up']) mkdirSync(at(`etc/network/if-${hooks}.d`), { recursive: true });
  write('etc/network/interfaces', 'source /etc/network/interfaces.d/*\n');
  write('etc/hostname', 'unnamed\n');
  write('etc/passwd', 'root:x:0:0::/root:/bin/sh\n');
  write('etc/shadow', 'root:*:1::::::\n');
  write('etc/group', 'root:x:0:\n');
  write('etc/os-release', readFileSync('/etc/os-release'));
  write('etc/cloud/cloud.cfg.d/90_image.cfg', IMAGE_SETTINGS);
  const read = (path: string) => readFileSync(at(path), 'utf8');

  return {
    read,
    write,
    has: (path: string) => existsSync(at(path)),
    remove: (path: string) => rmSync(at(path), { force: true, recursive: true }),
    /** Gives cloud-init's status, the host name, the addresses, the routes, and the owners of authorized keys. */
    async boot(macs: string[], disc: Buffer = Buffer.alloc(0)) {
      write('dev/sr0', disc);
      write('report', '');
      const namespaces = ['-rmnuipf', '--kill-child', '--wd', root, resolve('test/system/cloud-init/boot.sh')];
      const { output } = await run('/usr/bin/unshare', [...namespaces, ...macs], {
        PATH: '/usr/sbin:/usr/bin',
      });
      if (!read('report')) throw new Error(`the system did not boot. These tests need user namespaces.\n${output}`);
      return read('report');
    },
  };
}
