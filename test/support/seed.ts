import fc from 'fast-check';

fc.configureGlobal({ seed: Number(process.env.PVE_TEST_SEED ?? 2026) });
