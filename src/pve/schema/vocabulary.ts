import type { Method } from '../request.ts';

/** Words that say nothing about which endpoint is meant. */
export const FILLER = `a an the of to for on in into onto at by from with and or as is are was be been am it its this that these
  those my our your their me i we you s do does did has have had can could should will would want need please how what
  which who when where why there some any each every if so up about via per no not more much many right other another
  different specific specified given proxmox pve`;

/** Most requests name one of these, often only in passing. */
export const SUBJECTS = 'vm virtual-machine guest container ct node host server cluster all';

/** Words that hint at a method. POST both creates and acts, and a few settings are changed by it. */
export const METHOD_WORDS: Record<Method, string> = {
  GET: `get list show see view read display check find look inspect query what which who when where why how is are does
    did status health history recent available current`,
  POST: `create add put new make define register setup set-up install run start take trigger send schedule connect mount open
    generate issue order allow block upload download execute back-up restore join`,
  PUT: `set change update edit modify configure enable disable turn switch rename adjust increase decrease raise lower
    give grant assign apply attach detach limit enter protect`,
  DELETE: 'delete remove destroy drop revoke purge clean cleanup prune cancel abort kill discard forget uninstall',
};

/** Each line maps administrators' words to Proxmox's. A hyphen joins the words of a phrase. */
export const SYNONYMS = `
  vm virtual-machine kvm: qemu vm
  ct container: lxc container
  guest: qemu lxc vm
  host server hypervisor: node
  datacenter datacentre global: cluster
  inside within: agent
  add new make define register setup set-up: create add
  remove delete destroy drop revoke: delete destroy remove
  change edit modify set configure adjust: update set
  setting option preference configure: config option
  rename ram memory core vcpu cdrom cd-rom onboot autostart tag: config
  ram: memory
  state health healthy degraded uptime running: status health
  power-on turn-on boot launch: start
  power-off turn-off kill halt abort cancel terminate: stop shutdown
  shut-down: shutdown
  restart: reboot
  pause hibernate sleep: suspend
  unpause: resume
  duplicate copy: clone
  revert roll-back undo: rollback
  checkpoint snap: snapshot
  grow enlarge expand extend bigger: resize
  move relocate transfer: migrate move
  evacuate drain: migrateall
  run execute: exec execute
  press keystroke keyboard type: sendkey
  console screen terminal shell: vncproxy termproxy vncshell console
  unapplied wait: pending
  history graph chart usage performance trend load: rrddata statistic
  inventory overview everything: resource
  drive hdd ssd nvme: disk
  disk image: volume disk
  wear wearout failing: smart
  erase format: wipe
  datastore share nas san: storage
  space capacity: storage status
  iso image: content iso
  smb samba: cifs
  zpool raidz mirror: zfs
  thin: lvmthin
  vg: lvm
  discover probe detect: scan
  fetch pull: download
  link: url
  appliance turnkey: aplinfo
  docker: oci
  back-up backup dump: backup vzdump
  retention clean cleanup: prune
  nightly daily weekly hourly cron recurring schedule: job schedule
  recover: restore
  port allow block deny traffic packet: firewall rule
  blocklist allowlist blacklist whitelist: ipset
  nic bridge bond vlan ethernet adapter mtu: network interface
  ip: address interface
  apply: reload apply
  nameserver resolver: dns
  clock ntp timezone: time
  wake wol: wakeonlan
  upgrade patch package: apt update
  repo source: repository
  license licence: subscription
  release: version
  daemon systemd pveproxy pvedaemon pvestatd sshd: service
  log: log syslog journal
  diagnostic support: report
  ssl tls cert https: certificate
  letsencrypt let-s-encrypt: acme
  gpu passthrough vgpu: pci
  account person login: user
  api-key: token
  grant access right privilege permission allowed: acl permission
  ldap active-directory sso oidc: domain realm authentication
  2fa mfa totp otp two-factor yubikey: tfa
  locked: unlock
  high-availability highly-available failover: ha resource
  affinity apart together: ha rule affinity
  quorum quorate: cluster status
  corosync: totem cluster config
  alert alarm notify: notification
  email e-mail mail: smtp sendmail
  slack discord teams: webhook
  monitoring grafana prometheus graphite influxdb: metric
  overlay vxlan evpn: sdn zone
  monitor: mon
  job operation: task
  id: vmid
`;
