export interface MigrationOptions {
  target: string;
  mode: 'live' | 'restart' | 'offline';
  /** Where its local disks go. By default, to the storages of the same names. */
  storage?: string;
  localDisks?: boolean;
  /** The firewall's connection states move too. */
  conntrack?: boolean;
}
