package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// dns gives every name the same answer: addresses, or one of the words below.
type dns struct {
	mu      sync.Mutex
	answer  string
	queries int
}

const missing, failing, silent, panicking = "missing", "failing", "silent", "panicked"

func (d *dns) set(answer string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answer = answer
}

func (d *dns) LookupNetIP(ctx context.Context, _, _ string) (found []netip.Addr, err error) {
	d.mu.Lock()
	answer := d.answer
	d.queries++
	d.mu.Unlock()
	if answer == panicking {
		panic("a bug")
	}
	if answer == silent {
		<-ctx.Done()
	}
	if answer == missing || answer == failing || answer == silent {
		return nil, &net.DNSError{Err: answer, IsNotFound: answer == missing}
	}
	for text := range strings.FieldsSeq(answer) {
		found = append(found, netip.MustParseAddr(text))
	}
	return found, nil
}

func wait(ready <-chan struct{}, limit time.Duration) error {
	select {
	case <-ready:
		return nil
	case <-time.After(min(limit, time.Hour)):
		return protocol.ErrPending
	}
}

func leave(<-chan struct{}, time.Duration) error { return protocol.ErrCallerLeft }

func TestDNSCache(t *testing.T) {
	type step struct {
		after        time.Duration
		answer, want string
		takes        time.Duration
	}
	const a, b, s = "192.0.2.1", "192.0.2.2", time.Second
	for name, steps := range map[string][]step{
		"an answer lasts five seconds":     {{0, a, a, 0}, {4 * s, b, a, 0}, {s, b, b, 0}},
		"a failure is not remembered":      {{0, missing, missing, 0}, {0, failing, failing, 0}, {0, a, a, 0}},
		"a panic costs one lookup":         {{0, panicking, panicking, 0}, {0, a, a, 0}},
		"a deleted name is forgotten":      {{0, a, a, 0}, {5 * s, missing, missing, 0}},
		"a name in use outlasts an outage": {{0, a, a, 0}, {20 * s, failing, a, 0}, {20 * s, silent, a, staleAfter}, {s, silent, a, 0}},
		"an idle one does not":             {{0, a, a, 0}, {31 * s, silent, silent, lookupTimeout}},
		"callers take turns within the first family": {
			{0, a + " ::ffff:" + b + " 2001:db8::1", a + " " + b + " 2001:db8::1", 0}, {0, "", b + " " + a + " 2001:db8::1", 0}, {0, "", a + " " + b + " 2001:db8::1", 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &dns{}
				names := NewDNSCache(t.Context(), server)
				for i, step := range steps {
					time.Sleep(step.after)
					server.set(step.answer)
					start := time.Now()
					found, err := names.Lookup("payments", wait)
					got := strings.Trim(fmt.Sprint(found), "[]")
					if failure, ok := errors.AsType[*net.DNSError](err); ok {
						got = failure.Err
					} else if errors.Is(err, errResolverPanicked) {
						got = panicking
					}
					if took := time.Since(start); got != step.want || took != step.takes {
						t.Fatalf("step %d gave %q after %s, want %q after %s", i, got, took, step.want, step.takes)
					}
				}
			})
		})
	}
}

func TestNamesAndLookupsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &dns{answer: "192.0.2.1"}
		names := NewDNSCache(t.Context(), server)
		for i := range 2 * maxNames {
			if _, err := names.Lookup(fmt.Sprint("known-", i), wait); err != nil || len(names.names) > maxNames {
				t.Fatalf("%d names are kept: %v", len(names.names), err)
			}
		}
		server.set(silent)
		for i := range 2 * maxNames {
			if _, err := names.Lookup(fmt.Sprint("slow-", i/2), leave); !errors.Is(err, protocol.ErrCallerLeft) {
				t.Fatal(err)
			}
		}
		synctest.Wait()
		if _, err := names.Lookup("one-more", wait); !errors.Is(err, errTooManyLookups) || server.queries != 3*maxNames {
			t.Fatalf("got %v after %d queries", err, server.queries)
		}
	})
}
