import type { FaultEffect, SimRequest, Simulator } from '../../../src/sim/index.ts';
import type { VirtualClock } from '../../support/virtual-clock.ts';
import { layoutOf, nodesOf } from './estates.ts';
import { guestsIn, isWrite, newIdIn, type Tally } from './facts.ts';
import type { Network } from './network.ts';
import type { Random } from './random.ts';

const WIRE_FAULTS: Record<string, FaultEffect> = {
  'dropped request': 'drop-request',
  'dropped reply': 'drop-reply',
  '595': { status: 595, reason: 'No route to host' },
  '596 before the work': { status: 596, reason: 'Connection timed out' },
  '596 after the work': { status: 596, reason: 'Broken pipe', applied: true },
  'stall before the work': 'stall',
  'stall after the work': 'stall-reply',
  'cut body': 'cut-body',
};

const CLUSTER_FAULTS = [
  'idle connections closed',
  'tickets expired',
  'node lost',
  'quorum lost',
  'id taken',
  'guest lock taken',
  'config lock taken',
  'storage lock taken',
] as const;

/** Faults for a server that has several hosts. They hit the host in use. */
const HOST_FAULTS = ['host died', 'host cut off'] as const;

type ClusterFault = (typeof CLUSTER_FAULTS | typeof HOST_FAULTS)[number];

export const FAULT_KINDS = [...Object.keys(WIRE_FAULTS), ...CLUSTER_FAULTS, ...HOST_FAULTS, 'task failed'];

/** This marker is in the log of each task that a fault affected. */
export const TASK_FAULT_MARK = 'sabotaged';

/** A guest that another client created, as it was at that time. */
export interface RivalGuest {
  record: ReturnType<Simulator['state']>['guests'][number];
  /** How many requests had been accepted or refused by then. */
  since: number;
}

/** Decides, request by request, what goes wrong. */
export class Faults {
  /** The guests that another client created since this map was last replaced. */
  rivalGuests = new Map<number, RivalGuest>();
  takesIds = true;
  /** How many guests have a rival's lock in their config. */
  configLocks = 0;
  isPaused = false;
  /** Called as each write arrives. */
  onWrite = () => {};
  readonly #strength: number;
  readonly #clusterFaults: readonly ClusterFault[];
  #isNodeAway = false;
  #quorumLosses = 0;
  #burst = { kind: '', left: 0 };

  constructor(
    private readonly sim: Simulator,
    private readonly clock: VirtualClock,
    private readonly network: Network,
    private readonly random: Random,
    private readonly fired: Tally,
    private readonly note: (line: string) => void,
  ) {
    this.#strength = random.pick([0.4, 1, 1, 2]);
    this.#clusterFaults = network.hasSeveralHosts ? [...CLUSTER_FAULTS, ...HOST_FAULTS] : CLUSTER_FAULTS;
    sim.fault({ path: /./, times: Infinity, effect: (request) => this.#meet(request) });
  }

  get hasOutage() {
    return this.#isNodeAway || this.#quorumLosses > 0;
  }

  /** The node stays dead, and from now on the commands of a recovery meet faults too. */
  killNode(node: string) {
    this.#isNodeAway = true;
    this.#setDead(node, true);
    const { sim, random } = this;
    const effect = random.pick(['unreachable', 'drop-request', 'drop-reply'] as const);
    const name = random.pick(['read-configs', 'probe', 'move-config', 'move-config']);
    const before = () => this.#count(`SSH ${effect}`, name);
    sim.ssh.fault({ name, effect, before, skip: random.between(0, 3), times: random.between(1, 3) });
    sim.ssh.fault({ name: 'move-config', times: Infinity, before: () => this.onWrite() });
  }

  #meet(request: SimRequest) {
    if (this.isPaused) return undefined;
    const { random } = this;
    const write = isWrite(request);
    if (write) this.onWrite();
    const happens = (onWrite: number, onRead: number) => random.chance(this.#strength * (write ? onWrite : onRead));
    if (newIdIn(request) !== undefined && happens(0.15, 0)) this.#inject('id taken', request);
    if (happens(0.25, 0.02)) this.#inject(random.pick(this.#clusterFaults), request);
    if (happens(0.06, 0)) this.#failNextTask(request);
    // A fault that repeats outlasts the client's retries.
    if (this.#burst.left === 0 && happens(0.2, 0.012))
      this.#burst = { kind: random.pick(Object.keys(WIRE_FAULTS)), left: random.pick([1, 1, 1, 2, 4, 7]) };
    if (this.#burst.left === 0) return undefined;
    this.#burst.left--;
    this.#count(this.#burst.kind, `${request.method} ${request.path}`);
    return WIRE_FAULTS[this.#burst.kind];
  }

  #count(kind: string, detail: string) {
    this.fired[kind] = (this.fired[kind] ?? 0) + 1;
    this.note(`  ! ${kind}: ${detail}`);
  }

  /** Outages are mostly short. Some exceed the server's 2-minute limit, and a few its 10-minute limit. */
  #span() {
    const { random } = this;
    return 1000 * (random.chance(0.95) ? random.between(1, 25) : random.chance(0.9) ? 140 : 650);
  }

  #for(ms: number, end: () => void) {
    void this.clock.sleep(ms).then(end);
    return `for ${ms / 1000} s`;
  }

  #inject(kind: ClusterFault, request: SimRequest) {
    const detail = this.#cause(kind, request);
    if (detail) this.#count(kind, detail);
  }

  /** Causes the fault and describes it. Returns `undefined` if the fault does not apply. */
  #cause(kind: ClusterFault, request: SimRequest): string | undefined {
    const { sim, random } = this;
    const node = /^\/nodes\/(\w+)/.exec(request.path)?.[1] ?? random.pick(nodesOf(sim));
    const guest = sim.guests.get(guestsIn(request)[0] ?? random.pick([...sim.guests.keys()]));
    const { host = 'oak' } = request;
    const ms = this.#span();
    switch (kind) {
      case 'idle connections closed':
        this.#for(random.between(1, 100), () => {
          const closed = sim.closeIdleConnections();
          if (closed > 0) this.#count(kind, String(closed));
        });
        return undefined;
      case 'tickets expired':
        sim.expireTickets();
        return sim.requests.some(({ path }) => path === '/access/ticket') ? 'all' : undefined;
      case 'node lost':
        return this.#takeAway(node, ms, (isAway) => this.#setDead(node, isAway));
      case 'host died':
        return this.#takeAway(host, ms, (isAway) => this.#setDead(host, isAway));
      case 'host cut off':
        return this.#takeAway(host, ms, (isAway) => sim.setCutOff(host, isAway));
      case 'quorum lost':
        if (sim.nodes.size === 1) return undefined;
        sim.setQuorum(false);
        this.#quorumLosses++;
        return this.#for(ms, () => sim.setQuorum(--this.#quorumLosses === 0));
      case 'id taken':
        return this.#takeId(newIdIn(request) ?? guestsIn(request)[0] ?? 100, node);
      case 'guest lock taken':
        if (guest) sim.holdLock({ guest: guest.vmid }, ms);
        return guest && `${guest.vmid} for ${ms / 1000} s`;
      case 'config lock taken':
        if (!guest || guest.config.lock || sim.tasks.some(({ exitStatus }) => !exitStatus)) return undefined;
        guest.config.lock = 'backup';
        this.configLocks++;
        return `${guest.vmid} ${this.#for(ms, () => {
          if (guest.config.lock === 'backup') delete guest.config.lock;
          this.configLocks--;
        })}`;
      case 'storage lock taken': {
        const { local, spare } = layoutOf(sim);
        const storage = random.pick([local, local, spare]);
        sim.holdLock({ storage, node }, ms);
        return `${storage} on ${node} for ${ms / 1000} s`;
      }
    }
  }

  /** Only one node is offline at a time, so that the others keep their quorum. */
  #takeAway(node: string, ms: number, set: (isAway: boolean) => void) {
    if (this.#isNodeAway) return undefined;
    const turn = (isAway: boolean) => {
      this.#isNodeAway = isAway;
      set(isAway);
    };
    turn(true);
    return `${node} ${this.#for(ms, () => turn(false))}`;
  }

  /** A server's only host goes on answering, as a proxy in front of the cluster would, unless it stands alone. */
  #setDead(node: string, isDead: boolean) {
    const { sim, network, random } = this;
    sim.setNodeOnline(node, !isDead);
    if (!isDead) network.restore(node);
    else if (network.hasSeveralHosts || sim.nodes.size === 1) network.cut(node, random.pick(['refuses', 'silent']));
  }

  /** The next task of the kind that this request starts fails, or says OK and does nothing. */
  #failNextTask(request: SimRequest) {
    const action = /\/(clone|start|stop|shutdown|snapshot|migrate)$/.exec(request.path)?.[1];
    if (!action) return;
    const type = (request.path.includes('/lxc/') ? `vz${action}` : `qm${action}`).replace('qmmigrate', 'qmigrate');
    const fault = this.random.pick([{ noEffect: true }, { error: TASK_FAULT_MARK }]);
    this.sim.taskFault({ type, log: [TASK_FAULT_MARK], ...fault });
    this.note(`  ! the next ${type}: ${JSON.stringify(fault)}`);
  }

  /** Takes the requested id if it is free, as just after a deletion, and otherwise the next free one. */
  #takeId(wanted: number, node: string) {
    const { sim } = this;
    if (!this.takesIds) return undefined;
    let vmid = wanted;
    while (sim.guests.has(vmid)) vmid++;
    const state = this.random.pick(['running', 'stopped'] as const);
    sim.addGuest({ vmid, node, name: `rival-${vmid}`, state, storage: layoutOf(sim).local });
    const record = sim.state().guests[vmid] as RivalGuest['record'];
    this.rivalGuests.set(vmid, { record, since: sim.requests.length - 1 });
    return `${vmid} on ${node}`;
  }
}
