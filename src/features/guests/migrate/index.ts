export { isMoving } from './arrival.ts';
export {
  applyMigration,
  type MigrateFields,
  type MigrationWork,
  migrateOne,
  migrationWork,
  planMigration,
} from './migrate.ts';
export { migrateRequest, migrateWrite, migrationPrivileges } from './request.ts';
export { migrationsView } from './view.ts';
