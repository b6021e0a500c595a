/** What the rewriter writes at the top of each loader. */
export interface Build {
  /** An export that only this build of the module has. */
  marker: string;
  /** The module's file name. */
  file: string;
  /** The functions that the probes import. */
  imports: { module: string; name: string }[];
  /** Whether a dynamic loader instantiates the module. */
  relocatable: boolean;
  /** Whether it imports a table. */
  importsTable: boolean;
  /** Whether wasm-bindgen had yet to process the module. */
  beforeBindgen: boolean;
  /** Null unless the probe is `trace` or `time`. */
  timing: Timing | null;
  /** Whether the catalog is the real one, and not a stub. */
  embedsNames: boolean;
  /** The id of each function of the catalog. Without names it starts empty, and the first instance fills it. */
  ids: number[];
  /** The number of functions in the catalog. */
  functions: number;
  /** Under `lines`, the number of counters: one for each of `ids`, and then those of blocks. Otherwise null. */
  counters: number | null;
  /** The version of the profile format that the catalog belongs to. */
  version: number;
  /** The catalog as a profile holds it, in base64. */
  catalog: string;
  /** Where a page posts its profile. */
  collectUrl: string | null;
  /** If a post has names, what takes the catalog's place when there is no room for them, in base64. */
  stub: string | null;
  /** The key of such a catalog, or else 0, in hexadecimal. */
  key: string;
}

export interface Timing {
  /** Whether the probe is `time`. The other fields are for `trace`. */
  addsUp: boolean;
  /** The most bytes of events in a thread's profile. */
  limit: number;
  /** Whether later events then take the place of earlier ones. */
  keepsLast: boolean;
  /** A call that ends sooner has no events. */
  minNs: number;
}

export const build: Build;
