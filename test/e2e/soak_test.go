//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

const (
	soakTime = 10 * time.Minute
	// A round is a trip, a recovery, a new policy and a new pod, and ends with a reading.
	soakRound = 20 * time.Second
	// Heaps and caches reach their working size in this many rounds.
	warmUpRounds = 9
)

// footprint is the readings of one process.
type footprint struct {
	name, pid string
	// memory is resident and anonymous, in KiB: the program's own pages come and go with the page cache.
	memory, descriptors []int
}

func (f *footprint) read() {
	GinkgoHelper()
	var memory, descriptors int
	_, err := fmt.Sscan(onNode(fmt.Sprintf(`cd /proc/%s; awk '/^RssAnon/ {print $2}' status; ls -U fd | wc -l`, f.pid)), &memory,
		&descriptors)
	Expect(err).NotTo(HaveOccurred())
	f.memory, f.descriptors = append(f.memory, memory), append(f.descriptors, descriptors)
}

// thirds returns the medians of the first and the last third of the readings after the warm-up.
func thirds(readings []int) (early, late int) {
	readings = readings[warmUpRounds:]
	third := len(readings) / 3
	median := func(of []int) int { return slices.Sorted(slices.Values(of))[third/2] }
	return median(readings[:third]), median(readings[len(readings)-third:])
}

var _ = It("Memory and descriptors stay flat under ten minutes of load and change", Serial, Label("soak"), func() {
	sealedOnly()
	s, target, caller := smallShop()
	ledger := startLedger(caller, allowing(s))
	load := caller.startLoad(120, ledger.requests()...)
	footprints := []*footprint{
		{name: "The caller's sidecar", pid: caller.pid(v1alpha1.ProxyContainer)},
		{name: "The server's sidecar", pid: ledger.pid(v1alpha1.ProxyContainer)},
	}
	for _, replica := range operatorPods() {
		name := map[bool]string{true: "The leader", false: "The follower"}[replica == leader()]
		footprints = append(footprints, &footprint{name: name, pid: replica.pid("operator")})
	}

	rounds := time.Tick(soakRound)
	for round := range int(soakTime / soakRound) {
		s.enforce(1, "target: {service: payments}, breaker: {consecutiveFailures: 1, openFor: 1s, probes: 1}")
		target.switchTo(payments.Fail)
		caller.trip(paymentsURL)
		target.switchTo(payments.Heal)
		caller.reach(paymentsURL)
		visitor := s.start(checkoutPod(fmt.Sprint("visitor-", round)))[0]
		visitor.reach(ledger.url)
		s.kubectl("delete", "pod/"+visitor.name, "cb/payments")
		<-rounds
		for _, f := range footprints {
			f.read()
		}
	}

	var grown []string
	for _, f := range footprints {
		memory, laterMemory := thirds(f.memory)
		descriptors, laterDescriptors := thirds(f.descriptors)
		AddReportEntry(f.name, fmt.Sprintf("%d then %d KiB, %d then %d descriptors\nKiB: %v\ndescriptors: %v",
			memory, laterMemory, descriptors, laterDescriptors, f.memory, f.descriptors))
		// The thirds are 14 rounds and 33,000 calls apart. A stall leaves a few more kept connections behind.
		if laterMemory > memory+memory/10+1024 || laterDescriptors > descriptors+descriptors/4+8 {
			grown = append(grown, f.name)
		}
	}
	load.expectNoFailure()
	Expect(strings.Join(grown, ", ")).To(BeEmpty(), "these grew")
})
