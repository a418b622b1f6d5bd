import type { Clock } from '../../core/clock.ts';
import type { Environment } from '../../core/settings/index.ts';
import type { ConfigFile } from './config-file.ts';
import type { Dialogue } from './dialogue.ts';
import type { Options } from './options.ts';

export interface Setup {
  options: Options;
  dialogue: Dialogue;
  file: ConfigFile;
  env: Environment;
  clock: Clock;
  stdin(): Promise<string>;
}
