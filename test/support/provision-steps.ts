type StepRequest = [method: string, path: RegExp, skip: number];

/** The writes of a provision that takes every step, in order. */
export const STEP_REQUESTS: StepRequest[] = [
  ['POST', /clone$/, 0],
  ['PUT', /config$/, 0],
  ['POST', /migrate$/, 0],
  ['PUT', /config$/, 1],
  ['PUT', /resize$/, 0],
  ['POST', /start$/, 0],
];

/** The readiness checks that a provision then makes in the guest, before it sends the script. */
export const READINESS_REQUESTS: StepRequest[] = [
  ['GET', /get-osinfo$/, 0],
  ['POST', /agent\/exec$/, 0],
  ['GET', /100\/agent\/network-get-interfaces$/, 0],
];
