package proxy

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// memoryLimit returns the bytes that the process may use: what it was told, or else the default or its cgroup's lower limit.
func memoryLimit() (int64, error) {
	if text := os.Getenv(spec.MemoryLimitEnv); text != "" {
		limit, err := strconv.ParseInt(text, 10, 64)
		if err != nil || limit <= 0 {
			return 0, fmt.Errorf("%s is %q: write a number of bytes", spec.MemoryLimitEnv, text)
		}
		// A LimitRange may allow less, and that must not keep a pod from starting.
		return max(limit, memory.MinLimit), nil
	}
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			return min(max(limit, memory.MinLimit), memory.DefaultLimit), nil
		}
	}
	return memory.DefaultLimit, nil
}

// GovernMemory sets the process's memory budget, and has Go's runtime follow it for as long as the process runs.
func GovernMemory() error {
	limit, err := memoryLimit()
	if err == nil {
		memory.SetLimit(limit)
		go memory.Govern()
	}
	return err
}
