export const DEFAULT_DIR = ".hawser-lab";
/** The newest that conda-forge builds. */
export const PACKAGED_KUBERNETES = "1.34.3";
