// The global_ tests run the rules with scope: Namespace from end to end, on fake time: each pod's real limiters and circuits
// against the operator's Pool, with the feed's messages between them.

package filter_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/globallimit"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	service = "shop/payments"
	// latency is the feed's, each way.
	latency = 5 * time.Millisecond
)

// namespace is the callers of one Service under one policy, and the operator.
type namespace struct {
	t      *testing.T
	policy *spec.Policy
	random *rand.Rand
	pods   []*pod
	pool   *globallimit.Coordinator
	// stopOperator ends the pool's Run.
	stopOperator func()
}

// inNamespace runs a test under an operator that has been leading for a while.
func inNamespace(t *testing.T, policy spec.Policy, test func(t *testing.T, n *namespace)) {
	t.Helper()
	if err := policy.Validate(); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(-uptime.Now())
		n := &namespace{t: t, policy: &policy, random: rand.New(rand.NewPCG(1, 2))}
		n.startOperator()
		n.pool.Join(reports.Pod{UID: "earlier"}, func() {}).Leave(true)
		time.Sleep(time.Minute)
		defer func() {
			for _, p := range n.pods {
				p.stop()
			}
			n.stopOperator()
		}()
		test(t, n)
	})
}

// background runs work until the returned function is called, which waits for it.
func background(work ...func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, w := range work {
		running.Go(func() { w(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (n *namespace) startOperator() {
	n.pool = globallimit.New(reports.NewStore().FailoverGraceUntil)
	n.stopOperator = background(n.pool.Run)
}

func (n *namespace) killOperator() {
	n.stopOperator()
	for _, p := range n.pods {
		p.disconnect(false)
	}
}

func (n *namespace) add(count int) []*pod {
	first := len(n.pods)
	for i := range count {
		name := fmt.Sprint("caller-", first+i)
		p := newPod(n, reports.Pod{Namespace: "shop", Name: name, UID: types.UID(name)})
		p.connect()
		n.pods = append(n.pods, p)
	}
	return n.pods[first:len(n.pods):len(n.pods)]
}

// connect does for a pod what the two ends of the feed do.
func (p *pod) connect() {
	woken := make(chan struct{}, 1)
	member := p.namespace.pool.Join(p.Pod, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	phase := time.Duration(p.namespace.random.Int64N(int64(spec.GlobalInterval)))
	stop := background(
		func(ctx context.Context) { p.report(ctx, member, phase) },
		func(ctx context.Context) { p.obey(ctx, member, woken) },
	)
	p.cutCable = stop
	p.disconnect = func(goodbye bool) {
		stop()
		member.Leave(goodbye)
	}
}

func (p *pod) report(ctx context.Context, member *globallimit.Session, phase time.Duration) {
	var last spec.GlobalUsage
	for wait := phase; sleep(ctx, wait); wait = spec.GlobalInterval - latency {
		use := spec.GlobalUsage{Demands: p.limits.Demands(), Windows: p.breakers.Windows()}
		use.Trim()
		if time.Sleep(latency); !reflect.DeepEqual(use, last) {
			last = use
			p.messages.Add(1)
			member.Report(*overTheWire(spec.SidecarMessage{Global: &use}).Global, func(string, string) *spec.Policy {
				return p.namespace.policy
			})
		}
	}
}

func (p *pod) obey(ctx context.Context, member *globallimit.Session, woken <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-woken:
		}
		update := overTheWire(spec.OperatorMessage{Global: new(member.Update())}).Global
		p.messages.Add(1)
		if !sleep(ctx, latency) {
			return
		}
		for _, lease := range update.Leases {
			p.limits.Lease(lease)
		}
		for _, trip := range update.Trips {
			p.breakers.Trip(trip)
		}
	}
}

func overTheWire[M spec.FeedMessage](message M) M {
	line, err := spec.EncodeMessage(message)
	if err == nil {
		message, _, err = spec.ReadMessage[M](bufio.NewReaderSize(bytes.NewReader(line), len(line)), spec.MaxMessageBytes)
	}
	if err != nil {
		panic(err)
	}
	return message
}

func within[N int | int64 | float64 | time.Duration](t *testing.T, what string, got, least, most N) {
	t.Helper()
	if t.Logf("%s: %v", what, got); got < least || got > most {
		t.Errorf("%s is %v, want %v to %v", what, got, least, most)
	}
}
