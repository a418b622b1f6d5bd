import type { RawParams } from '../common/decode.ts';
import type { ReceivedFile } from './multipart.ts';

export interface SimRequest {
  method: string;
  /** Decoded, without `/api2/json` or the query. */
  path: string;
  params: RawParams;
  /** The file of an upload. */
  file?: ReceivedFile;
  /** The node that received the request, if it came through `addHost`. */
  host?: string;
  principal?: string;
  /** Absent until a reply is sent. */
  status?: number;
  /** The API carried the request out, even if the reply was lost. */
  accepted?: true;
  /** The task that the request started. */
  task?: string;
  at: number;
}

/** `drop-request` and `stall` skip the request's work. `drop-reply`, `stall-reply` and `cut-body` do the work first. */
export type FaultEffect =
  | 'drop-request'
  | 'drop-reply'
  | 'stall'
  | 'stall-reply'
  | 'cut-body'
  | { status: number; reason: string; applied?: boolean };

export interface SimFault {
  method?: string;
  path: RegExp;
  /** How many matching requests the fault affects. Default 1. */
  times?: number;
  /** How many matching requests pass before the fault applies. */
  skip?: number;
  before?: (request: SimRequest) => void;
  /** A function chooses the effect for each affected request. */
  effect?: FaultEffect | ((request: SimRequest) => FaultEffect | undefined);
}

export class Faults {
  private readonly armed: { fault: SimFault; skip: number; times: number }[] = [];

  add(fault: SimFault): void {
    this.armed.push({ fault, skip: fault.skip ?? 0, times: fault.times ?? 1 });
  }

  /** Triggers the oldest fault that is due for this request. */
  trigger(request: SimRequest): FaultEffect | undefined {
    for (const entry of this.armed) {
      const { method = request.method, path, before, effect } = entry.fault;
      if (entry.times <= 0 || method !== request.method || request.path.search(path) < 0) continue;
      if (entry.skip-- > 0) continue;
      entry.times--;
      before?.(request);
      return typeof effect === 'function' ? effect(request) : effect;
    }
    return undefined;
  }
}
