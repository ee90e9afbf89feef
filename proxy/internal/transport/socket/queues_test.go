package socket

import (
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
)

func TestABufferThatCouldNotGrowBackIsShrunkOnlyInAShortage(t *testing.T) {
	const usualMax = 2 * 212992
	defer func(actual func() int) { maxSettableBuffer = actual }(maxSettableBuffer)
	maxSettableBuffer = func() int { return usualMax }
	poller, err := NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(poller.Close)

	for name, c := range map[string]struct {
		size          int
		short, shrunk bool
	}{
		"a small buffer":                {size: usualMax, shrunk: true},
		"a large buffer":                {size: 4 << 20},
		"a large buffer, in a shortage": {size: 4 << 20, short: true, shrunk: true},
	} {
		t.Run(name, func(t *testing.T) {
			conn, _ := adopt(t, poller)
			conn.followReceiveBuffer(c.size)
			if c.short {
				half := int(memory.Budget() / 2)
				memory.Add(memory.Other, half)
				defer memory.Release(memory.Other, half)
			}
			conn.Trim()
			if conn.queues.pinned != c.shrunk {
				t.Errorf("shrunk is %t", conn.queues.pinned)
			}
		})
	}
}
