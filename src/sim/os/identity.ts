import { nameOf, type SimGuest } from '../model/guest.ts';

export const LINUX = {
  id: 'debian',
  name: 'Debian GNU/Linux',
  'pretty-name': 'Debian GNU/Linux 12 (bookworm)',
  version: '12 (bookworm)',
  'version-id': '12',
  'kernel-release': '6.1.0-40-cloud-amd64',
  'kernel-version': '#1 SMP PREEMPT_DYNAMIC Debian 6.1.153-1',
  machine: 'x86_64',
};

export const WINDOWS = {
  id: 'mswindows',
  name: 'Microsoft Windows',
  'pretty-name': 'Windows Server 2022 Standard',
  version: 'Microsoft Windows Server 2022',
  'version-id': '2022',
  'kernel-release': '20348',
  'kernel-version': '10.0',
  machine: 'x86_64',
};

export function hostnameOf(guest: SimGuest): string {
  return nameOf(guest).split('.')[0] ?? '';
}

/** The files that every Linux guest has. */
export function systemFile(guest: SimGuest, path: string): string | undefined {
  switch (path) {
    case '/etc/hostname':
      return `${hostnameOf(guest)}\n`;
    case '/etc/debian_version':
      return '12.12\n';
    case '/etc/os-release':
      return [
        `PRETTY_NAME="${LINUX['pretty-name']}"`,
        `NAME="${LINUX.name}"`,
        `VERSION_ID="${LINUX['version-id']}"`,
        `VERSION="${LINUX.version}"`,
        `ID=${LINUX.id}\n`,
      ].join('\n');
    case '/dev/null':
      return '';
    default:
      return undefined;
  }
}
