// What `shrink` writes at the top of each loader.

/**
 * Only this build has this name. The first download imports a function by it and exports its link table by it, and
 * every other added export starts with it. Rest file N has a custom section of this name followed by `_N`.
 */
export const marker: string;
/** The namespace of that import: the loader's URL, relative to the module. */
export const namespace: string;
/** The rest files. */
export const urls: URL[];
