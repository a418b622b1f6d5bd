export { isMoving } from './arrival.ts';
export {
  applyMigration,
  type MigrateFields,
  type MigrationWork,
  migrationWork,
  planMigration,
} from './migrate.ts';
export { PRIVILEGES as MIGRATE_PRIVILEGES } from './privileges.ts';
export { MIGRATION_TASKS, migrateRequest, migrateWrite, migrationPrivileges } from './request.ts';
export { migrationsView } from './view.ts';
