export interface Finding {
  check:
    | 'settings'
    | 'state'
    | 'uploads'
    | 'reach'
    | 'tls'
    | 'login'
    | 'version'
    | 'schema'
    | 'ssh'
    | 'policy'
    | 'ignore'
    | 'tools'
    | 'hidden';
  /** The host or node that the finding is about. */
  at?: string;
  status: 'ok' | 'skipped' | 'warning' | 'failed';
  detail: string;
  /** Every warning and failure comes with a fix. */
  fix?: string;
}

type Subject = Pick<Finding, 'check' | 'at'>;

export interface Verdicts {
  ok(detail: string): Finding;
  skipped(detail: string): Finding;
  warning(detail: string, fix: string): Finding;
  failed(detail: string, fix: string): Finding;
}

export function about(check: Subject['check'], at?: string): Verdicts {
  return {
    ok: (detail) => ({ check, at, status: 'ok', detail }),
    skipped: (detail) => ({ check, at, status: 'skipped', detail }),
    warning: (detail, fix) => ({ check, at, status: 'warning', detail, fix }),
    failed: (detail, fix) => ({ check, at, status: 'failed', detail, fix }),
  };
}
