import type { Family } from './addresses.ts';

/** A protocol with its ports, as a rule spells them. For ICMP, `dport` is the type. */
export interface Service {
  proto: string;
  dport?: string;
  sport?: string;
}

/** Each part is PROTOCOL/PORTS/SOURCE-PORTS. Proxmox's API lists its macros without their ports. */
const PORTS = {
  Amanda: 'tcp/10080 udp/10080',
  Auth: 'tcp/113',
  BGP: 'tcp/179',
  BitTorrent: 'tcp/6881:6889 udp/6881',
  BitTorrent32: 'tcp/6881:6999 udp/6881',
  Ceph: 'tcp/3300,6789,6800:7300',
  Citrix: 'tcp/1494,2598 udp/1604',
  CVS: 'tcp/2401',
  DAAP: 'tcp/3689 udp/3689',
  DCC: 'tcp/6277',
  DHCPfwd: 'udp/67:68/67:68',
  DHCPv6: 'udp/546:547/546:547',
  Distcc: 'tcp/3632',
  DNS: 'tcp/53 udp/53',
  Finger: 'tcp/79',
  FTP: 'tcp/21',
  Git: 'tcp/9418',
  GNUnet: 'tcp/1080,2086 udp/1080,2086',
  GRE: 'gre',
  HKP: 'tcp/11371',
  HTTP: 'tcp/80',
  HTTPS: 'tcp/443',
  ICPV2: 'udp/3130',
  ICQ: 'tcp/5190',
  IMAP: 'tcp/143',
  IMAPS: 'tcp/993',
  IPIP: 'ipip',
  IPsec: 'udp/500/500 esp',
  IPsecah: 'udp/500/500 ah',
  IPsecnat: 'udp/500,4500 esp',
  IRC: 'tcp/6667',
  Jetdirect: 'tcp/9100',
  L2TP: 'udp/1701',
  LDAP: 'tcp/389',
  LDAPS: 'tcp/636',
  Mail: 'tcp/25,465,587',
  MDNS: 'udp/5353',
  MSNP: 'tcp/1863',
  MSSQL: 'tcp/1433',
  Munin: 'tcp/4949',
  MySQL: 'tcp/3306',
  NeighborDiscovery: 'icmpv6/133 icmpv6/134 icmpv6/135 icmpv6/136',
  NNTP: 'tcp/119',
  NNTPS: 'tcp/563',
  NTP: 'udp/123',
  OpenVPN: 'udp/1194',
  OSPF: 'ospf',
  PCA: 'tcp/5631 udp/5632',
  Ping: 'icmp/echo-request',
  PMG: 'tcp/8006',
  POP3: 'tcp/110',
  POP3S: 'tcp/995',
  PostgreSQL: 'tcp/5432',
  PPtP: 'tcp/1723 gre',
  Printer: 'tcp/515',
  Razor: 'tcp/2703',
  Rdate: 'tcp/37',
  RDP: 'tcp/3389',
  RIP: 'udp/520',
  RNDC: 'tcp/953',
  Rsync: 'tcp/873',
  SANE: 'tcp/6566',
  SixXS: 'tcp/3874 udp/3740,5072,8374 ipv6',
  SMB: 'tcp/135,139,445 udp/135,137:139,445 udp/1024:65535/137',
  SMBswat: 'tcp/901',
  SMTP: 'tcp/25',
  SMTPS: 'tcp/465',
  SNMP: 'udp/161:162 tcp/161',
  SPAMD: 'tcp/783',
  SPICEproxy: 'tcp/3128',
  Squid: 'tcp/3128',
  SSH: 'tcp/22',
  Submission: 'tcp/587',
  SVN: 'tcp/3690',
  Syslog: 'udp/514 tcp/514',
  Telnet: 'tcp/23',
  Telnets: 'tcp/992',
  TFTP: 'udp/69',
  Time: 'tcp/37',
  Trcrt: 'udp/33434:33524 icmp/echo-request',
  VNC: 'tcp/5900:5999',
  VNCL: 'tcp/5500',
  Web: 'tcp/80,443',
  Webcache: 'tcp/8080',
  Webmin: 'tcp/10000',
  Whois: 'tcp/43',
};

const IPV6_ONLY = new Set(['DHCPv6', 'NeighborDiscovery']);

const MACROS = new Map(Object.entries(PORTS).map(([name, parts]) => [name.toLowerCase(), { name, parts }]));

export const MACRO_NAMES = Object.keys(PORTS);

/** Gives Proxmox's spelling of a macro's name. */
export function macroNamed(name: string): string | undefined {
  return MACROS.get(name.toLowerCase())?.name;
}

/** What a macro matches in one IP version, or `undefined` for a macro that we do not know. */
export function servicesOf(name: string, family: Family): Service[] | undefined {
  const macro = MACROS.get(name.toLowerCase());
  if (!macro) return undefined;
  if (family === 4 && IPV6_ONLY.has(macro.name)) return [];
  return macro.parts.split(' ').map((part) => {
    const [proto = '', dport, sport] = part.split('/');
    return { proto: proto === 'icmp' && family === 6 ? 'icmpv6' : proto, dport, sport };
  });
}
