function words(text: string): string[] {
  return text.trim().split(/\s+/);
}

export const MACROS: readonly string[] = words(`
  Amanda Auth BGP BitTorrent BitTorrent32 CVS Ceph Citrix DAAP DCC DHCPfwd DHCPv6 DNS Distcc FTP Finger GNUnet GRE Git HKP
  HTTP HTTPS ICPV2 ICQ IMAP IMAPS IPIP IPsec IPsecah IPsecnat IRC Jetdirect L2TP LDAP LDAPS MDNS MSNP MSSQL Mail Munin
  MySQL NNTP NNTPS NTP NeighborDiscovery OSPF OpenVPN PCA PMG POP3 POP3S PPtP Ping PostgreSQL Printer RDP RIP RNDC Razor
  Rdate Rsync SANE SMB SMBswat SMTP SMTPS SNMP SPAMD SPICEproxy SSH SVN SixXS Squid Submission Syslog TFTP Telnet Telnets
  Time Trcrt VNC VNCL Web Webcache Webmin Whois`);

/** The common names in a node's `/etc/services`. */
export const SERVICES: readonly string[] = words(`
  ftp-data ftp ssh telnet smtp domain bootps bootpc tftp http www kerberos pop3 sunrpc ntp netbios-ns netbios-dgm
  netbios-ssn imap2 imap snmp snmp-trap bgp ldap https microsoft-ds submissions isakmp syslog submission ipp ldaps rsync
  imaps pop3s openvpn ms-sql-s radius nfs iscsi-target mysql ms-wbt-server sip mdns postgresql amqp redis http-alt git
  zabbix-agent`);

export const PROTOCOLS_WITH_PORTS: readonly string[] = words('tcp 6 udp 17 dccp 33 sctp 132 udplite 136');
export const ICMP_VERSIONS: ReadonlyMap<string, number> = new Map([
  ['icmp', 4],
  ['icmpv6', 6],
  ['ipv6-icmp', 6],
]);

/** The common entries of a node's `/etc/protocols`. */
export const PROTOCOLS: readonly string[] = [
  ...PROTOCOLS_WITH_PORTS,
  ...ICMP_VERSIONS.keys(),
  ...words('1 58 igmp 2 ipencap 4 ipv6 41 gre 47 esp 50 ah 51 ospf 89 ipip 94 pim 103 vrrp 112 l2tp 115'),
];

/** The common ICMP types of both IP versions. */
export const ICMP_TYPES: readonly string[] = words(`
  any echo-reply echo-request destination-unreachable network-unreachable host-unreachable port-unreachable
  fragmentation-needed source-quench redirect time-exceeded parameter-problem timestamp-request timestamp-reply
  packet-too-big router-solicitation router-advertisement neighbor-solicitation neighbour-solicitation
  neighbor-advertisement neighbour-advertisement`);
