import { DISK_KEY } from '../pve/guest-config.ts';
import { isAllocation } from '../pve/volume-id.ts';
import type { Judgement } from './judgement.ts';
import type { Rule } from './rule.ts';

const GUEST = '/nodes/{node}/(?<kind>qemu|lxc)/(?<vmid>[1-9]\\d{2,8})';
const AGENT_INFORMATION =
  'ping|info|fsfreeze-status|network-get-interfaces|get-(fsinfo|host-name|memory-block-info|memory-blocks|osinfo|time|timezone|users|vcpus)';
const AGENT_CONTROL = 'fsfreeze-(freeze|thaw)|fstrim|shutdown|suspend-(disk|hybrid|ram)';

/** Matches the settings that run code on the node, or give a guest the node's devices. */
const HOST_ACCESS =
  /^(args|hookscript|lock|(dev|hostpci|parallel|virtiofs)\d+|lxc)=|^serial\d+=(?!socket$)|^usb\d+=(?!(host=)?spice(,usb3=\w+)?$)|^features=.*(mknod|mount|force_rw_sys)/s;
/** Matches the settings that give whoever sets them access to the guest at its next boot. */
const ENTRY = /^(cipassword|sshkeys|cicustom|entrypoint|env)$/;

function judgeSettings(judgement: Judgement): void {
  const { params } = judgement;
  const { attached, imported } = params.volumes();
  for (const volume of attached) judgement.reachVolume(volume);
  for (const volume of imported) judgement.reachVolume(volume, judgement.sources);
  if (
    params.names.some((name) => HOST_ACCESS.test(`${name}=${params.text(name)}`)) ||
    params.list('delete').includes('lock')
  ) {
    judgement.add(['admin'], "reaches the node's scripts, devices or locks");
  }
}

function judgeRemoval(judgement: Judgement, keys: string[]): void {
  const forced = judgement.params.mayBeOn('force');
  const lost = keys
    .map((key) => (key === 'cdrom' ? 'ide2' : key))
    .filter((key) => /^(unused\d+|vmstate)$/.test(key) || (forced && DISK_KEY.test(key)));
  if (lost.length === 0) return;
  judgement.add(['destroy'], `deletes the data of ${lost.join(', ')}`);
  judgement.frees = lost;
}

function judgeConfig(judgement: Judgement): void {
  const { params } = judgement;
  judgeSettings(judgement);
  judgeRemoval(judgement, params.list('delete'));
  const name = params.text('name') ?? params.text('hostname');
  if (name !== undefined) judgement.membership = { name };
  if (params.touches(/^tags$/)) judgement.membership = { ...judgement.membership, tags: params.list('tags') };
  if (params.mayBeOff('protection') || params.list('delete').includes('protection'))
    judgement.add(['destroy'], 'lifts its protection');
  if (params.names.some((name) => ENTRY.test(name))) judgement.add(['exec'], 'sets a login or what runs at boot');
}

function newGuestFrom(judgement: Judgement, idParam: string): NonNullable<Judgement['newGuest']> {
  const { params, at } = judgement;
  const id = params.text(idParam) ?? '';
  if (!/^\d{1,9}$/.test(id)) judgement.anyGuest = true;
  const type = at.kind === 'lxc' ? 'container' : 'vm';
  return { vmid: Number(id), type, name: params.text(type === 'vm' ? 'name' : 'hostname'), pool: params.text('pool') };
}

function judgeCreation(judgement: Judgement): void {
  const { params } = judgement;
  const archive = params.text('archive') ?? params.text('ostemplate');
  const restores = params.text('archive') !== undefined || params.mayBeOn('restore');
  const given = (name: string): boolean => params.text(name) !== undefined || !restores;
  judgeSettings(judgement);
  if (archive !== undefined) judgement.reachVolume(archive);
  // Proxmox VE 8 makes it privileged unless told otherwise.
  if (judgement.at.kind === 'lxc' && !restores && params.text('unprivileged') !== '1')
    judgement.add(['admin'], 'may make a privileged container');
  const existing = params.volumes().attached.filter((volume) => !isAllocation(volume));
  if (judgement.at.kind === 'lxc' && existing.length > 0)
    judgement.add(['destroy'], 'unpacks its files over what an existing volume or path holds');
  judgement.destination = judgement.at.node;
  judgement.newGuest = {
    ...newGuestFrom(judgement, 'vmid'),
    tags: given('tags') ? params.list('tags') : undefined,
    template: given('template') ? params.mayBeOn('template') : undefined,
    overwrites: params.mayBeOn('force'),
  };
  if (params.mayBeOn('force')) judgement.add(['destroy'], 'overwrites the guest that has this id');
}

function judgeClone(judgement: Judgement): void {
  const source = Number(judgement.at.vmid);
  judgement.guests.delete(source);
  judgement.sources.add(source);
  judgement.destination = judgement.params.text('target') ?? judgement.at.node;
  judgement.newGuest = { ...newGuestFrom(judgement, 'newid'), template: false, cloneOf: source };
}

function reachTarget(judgement: Judgement): void {
  const target = judgement.params.list('target-vmid');
  if (target.length > 0) judgement.reach(target);
}

function judgeAgentCommand(judgement: Judgement): void {
  const command = judgement.params.text('command') ?? '';
  if (new RegExp(`^(${AGENT_INFORMATION})$`).test(command)) return;
  judgement.add([new RegExp(`^(${AGENT_CONTROL})$`).test(command) ? 'write' : 'exec']);
}

function judgePower(judgement: Judgement): void {
  if (judgement.params.touches(/^(stateuri|migratedfrom|nocheck)$/))
    judgement.add(['admin'], "uses migration's internal options");
}

function freesAll(judgement: Judgement): void {
  judgement.frees = 'all';
}

function judgeMonitor(judgement: Judgement): void {
  if (!/^(info|help)( [\w -]+)?$/.test(judgement.params.text('command') ?? ''))
    judgement.add(['admin'], "can open the node's files");
}

/** The rules for requests under a guest's own path, and for those that create a guest. */
export const GUEST_RULES: readonly Rule[] = [
  ["ask a guest's agent", `(GET|POST) ${GUEST}/agent/(${AGENT_INFORMATION})`, ['read']],
  ["send a command to a guest's agent", `POST ${GUEST}/agent`, ['read'], judgeAgentCommand],
  ['freeze, trim or halt a guest from inside', `POST ${GUEST}/agent/(${AGENT_CONTROL})`, ['write']],
  [
    'run a command, use a file or set a password in a guest',
    `(GET|POST) ${GUEST}/agent/(exec|exec-status|file-read|file-write|set-user-password)`,
    ['exec'],
  ],
  ["use a guest's console", `(GET|POST|PUT) ${GUEST}/(vncproxy|termproxy|spiceproxy|vncwebsocket|sendkey)`, ['exec']],
  ["use a VM's monitor", `POST ${GUEST}/monitor`, ['exec'], judgeMonitor],
  ["draw a guest's graph into a file on the node", `GET ${GUEST}/rrd`, ['write']],
  [
    'read a guest',
    `GET ${GUEST}(/(agent|config|pending|feature|interfaces|migrate|rrddata|status(/current)?|cloudinit(/dump)?|snapshot(/{}(/config)?)?|firewall(/.+)?))?`,
    ['read'],
  ],
  ['create or restore a guest', 'POST /nodes/{node}/(?<kind>qemu|lxc)', ['write'], judgeCreation],
  ['clone a guest', `POST ${GUEST}/clone`, ['write'], judgeClone],
  ["change a guest's config", `(POST|PUT) ${GUEST}/config`, ['write'], judgeConfig],
  [
    "detach a VM's disks",
    `PUT ${GUEST}/unlink`,
    ['write'],
    (judgement) => judgeRemoval(judgement, judgement.params.list('idlist')),
  ],
  ["move a guest's disk", `POST ${GUEST}/(move_disk|move_volume)`, ['write'], reachTarget],
  [
    "change a guest's power state",
    `POST ${GUEST}/status/(start|stop|shutdown|reboot|reset|suspend|resume)`,
    ['write'],
    judgePower,
  ],
  ["change a guest's firewall", `(POST|PUT|DELETE) ${GUEST}/firewall/.+`, ['write']],
  [
    'migrate a guest',
    `POST ${GUEST}/migrate`,
    ['write'],
    (judgement) => judgement.migrateTo(judgement.params.text('target')),
  ],
  [
    'resize, snapshot or convert a guest',
    `(POST|PUT) ${GUEST}/(resize|template|cloudinit|dbus-vmstate|snapshot(/{}/config)?)`,
    ['write'],
  ],
  ['roll a guest back, losing all that it has written since', `POST ${GUEST}/snapshot/{}/rollback`, ['destroy']],
  ['delete a snapshot', `DELETE ${GUEST}/snapshot/{}`, ['destroy']],
  ['delete a guest and its disks', `DELETE ${GUEST}`, ['destroy'], freesAll],
  [
    'move a guest between clusters',
    `(GET|POST) ${GUEST}/(remote_migrate|mtunnel|mtunnelwebsocket)`,
    ['write', 'destroy', 'admin'],
  ],
];
