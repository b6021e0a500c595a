import type { Plugin } from "vite";

/** Paths start from Vite's root. */
export interface Options {
  /** The TOML file that has the `[instrument]` table. */
  config?: string;
  /** More flags for `cargo instrument rewrite`, such as `["--probe", "lines"]`. */
  flags?: string[];
  /** Have builds shrink each module instead of instrumenting it. An array holds flags for `cargo instrument shrink`. */
  shrink?: boolean | string[];
  /** Only the wasm files whose absolute paths match. */
  include?: RegExp;
  /** Not the wasm files whose absolute paths match. */
  exclude?: RegExp;
  /** `"serve"` leaves builds alone, and `"build"` the dev server. */
  apply?: "serve" | "build";
  /** The folder that profiles are stored in. The default is `$INSTRUMENT_PROFILE_DIR`, or `instrument-profiles`. */
  profiles?: string;
  /** The largest post that is stored. The default is 16 MiB. */
  maxPostBytes?: number;
  /** The most that the folder of profiles may hold. The default is 1 GiB. */
  maxFolderBytes?: number;
  /** The path of the `cargo-instrument` executable, if it is not on PATH. */
  tool?: string;
}

export default function instrument(options?: Options): Plugin[];
