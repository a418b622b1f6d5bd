import { defineChange } from '../../../toolkit/define-change.ts';
import { identifier, manyGuests } from '../../../toolkit/parameters.ts';
import { migrate } from './migrate.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoMigration } from './undo.ts';
import { migrationsView } from './view.ts';

export const migrateTool = defineChange({
  name: 'pve_migrate',
  title: 'Move guests to another node',
  description:
    'Move guests and their local disks to another node. Running VMs move live; running containers are restarted. To only move disks use pve_configure.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    target: identifier('Node (chosen by free memory and storage)'),
    storage: identifier('For local disks on the target (the same names)'),
  },
  operation: migrate,
  reverser: undoMigration,
  view: migrationsView,
});
