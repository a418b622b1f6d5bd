export { beginCreation, finishCreation } from './create.ts';
export { deviceSettings, devicesParameter, findDevices } from './devices.ts';
export { findImage } from './image.ts';
export { isImportSource } from './import-source.ts';
export { checkNodeResources, readNodeResources } from './node-resources.ts';
export { type CreateInput, planCreation } from './plan.ts';
export { PRIVILEGES as CREATE_PRIVILEGES } from './privileges.ts';
export { type GivenConfig, refuseExistingVolumes, refuseNonSetting, sizeOf } from './settings.ts';
export { creationWork } from './work.ts';
