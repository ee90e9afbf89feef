package spec

// MemoryLimitEnv is the environment variable that tells a sidecar its container's memory limit, in bytes.
const MemoryLimitEnv = "FUSEBOX_MEMORY_LIMIT"
