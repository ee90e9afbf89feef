package cache_test

import (
	"flag"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestMain(m *testing.M) {
	// Defaults that the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	memory.SetLimit(128 << 20) // Some tests fill the cache, which is a share of this.
	sidecartest.Main(m)
}
