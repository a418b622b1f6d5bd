import type { SimGuest } from '../model/guest.ts';

const HEADING = '  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n';
const STATES = { tcp: '0A', udp: '07' };

function bytesOf(address: string): Buffer {
  if (!address.includes(':')) return Buffer.from(address.split('.').map(Number));
  const [head = [], tail = []] = address.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array.from({ length: 8 - head.length - tail.length }, () => '0'), ...tail];
  return Buffer.from(groups.map((group) => group.padStart(4, '0')).join(''), 'hex');
}

/** Linux's tables of sockets, which print each 32-bit word of an address in the processor's byte order. */
export function socketTable({ listeners }: SimGuest, path: string): string | undefined {
  const [, proto, six] = /^\/proc\/net\/(tcp|udp)(6?)$/.exec(path) ?? [];
  if (proto !== 'tcp' && proto !== 'udp') return undefined;
  const rows = listeners.flatMap((listener) => {
    const [, kind, address = '', port] = /^(\w+) \[?(.*?)\]?:(\d+)$/.exec(listener) ?? [];
    if (kind !== proto || address.includes(':') !== Boolean(six)) return [];
    const local = bytesOf(address).swap32().toString('hex');
    const ends = `${local}:${Number(port).toString(16).padStart(4, '0')} ${'0'.repeat(local.length)}:0000`;
    return `${ends.toUpperCase()} ${STATES[proto]} 00000000:00000000 00:00000000 00000000     0        0 1\n`;
  });
  return HEADING + rows.map((row, index) => `${String(index).padStart(4)}: ${row}`).join('');
}
