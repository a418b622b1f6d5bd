export { findArchive, surveyCluster } from './archive.ts';
