package feed

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// A stream waits callerTimeout for the informer to deliver its pod, without whose labels it cannot be answered.
const (
	callerTimeout = 5 * time.Second
	callerPoll    = 50 * time.Millisecond
)

var (
	errPodGone    = refusal{podGone, "the token's pod has ended, or the operator has not seen it yet"}
	errSuperseded = refusal{superseded, "the same pod has opened another stream"}
	errTooOften   = refusal{pastLimit, fmt.Sprintf("messages are too frequent: the limit is %d messages and %d bytes a second",
		spec.MessagesPerSecond, spec.BytesPerSecond)}
	errGoodbye = errors.New("the sidecar shut down")
)

// stream serves one authenticated sidecar. Only its reader has a lasting goroutine, because stacks are
// much of the leader's memory. What it does unasked are errands.
type stream struct {
	view
	turns        turns
	peer         *peer
	certificates Certificates
	strain       *strain
	// account and keepalive are nil until the sidecar has been welcomed.
	account   *account
	keepalive *time.Timer
	// bundle is the CA bundle that the sidecar was last sent.
	bundle []byte
}

func (s *server) runStream(serving context.Context, p *peer, admitted admission) error {
	life, end := context.WithCancelCause(serving)
	st := &stream{
		view: view{
			store: s.Rules, hub: s.hub,
			addresses: map[netip.Addr]map[netip.AddrPort]*cluster.Bound{}, clients: map[netip.Addr]spec.Caller{},
		},
		turns:        turns{life: life, end: func(cause error) { end(cause); p.interrupt() }},
		peer:         p,
		certificates: s.Certificates,
		strain:       &s.strain,
	}
	st.turns.take(func() error { return st.open(s, admitted) })
	err := st.turns.finish(st.read(s.decoder), p.hangUp)
	if st.member != nil {
		s.hub.leave(st.member)
	}
	if st.account != nil {
		st.keepalive.Stop()
		_, gone := st.caller()
		st.account.close(serving, gone != nil || errors.Is(err, errGoodbye))
	}
	if why, refused := errors.AsType[refusal](err); refused {
		if why.kind == pastLimit {
			s.log.Info("Cut a sidecar off", "pod", admitted.Namespace+"/"+admitted.Name, "cause", why.words)
		}
		p.refuse(why)
	}
	return err
}

// open is the first turn, so no errand finds the stream half made.
func (st *stream) open(s *server, admitted admission) error {
	st.member = st.hub.join(admitted.Pod, st.turns.errand(st.catchUp), func() {
		st.turns.end(errSuperseded)
		time.AfterFunc(lingerTime, st.peer.hangUp) // it may be stuck in a write
	})
	// This also catches a deleted pod's token, which the API server's cache accepts for some seconds more.
	if wait.PollUntilContextTimeout(st.turns.life, callerPoll, callerTimeout, true, func(context.Context) (bool, error) {
		_, known := st.store.Caller(admitted.UID)
		return known, nil
	}) != nil {
		return errPodGone
	}
	var err error
	if st.account, err = s.openAccount(st.turns.life, admitted.Pod, st.turns.errand(st.sendOrders)); err != nil {
		return err
	}
	st.account.reports.Introduce(admitted.release, st.unbound)
	st.keepalive = time.AfterFunc(spec.KeepaliveInterval, func() { st.turns.take(st.sendKeepalive) })
	return st.welcome()
}

// read handles one message at a time, until the sidecar breaks a limit or the stream ends.
func (st *stream) read(decoder *decoder) error {
	messages := rate.NewLimiter(spec.MessagesPerSecond, spec.MessageBurst)
	bytes := rate.NewLimiter(spec.BytesPerSecond, spec.ByteBurst)
	for {
		line, err := st.peer.receive(st.turns.life, spec.MaxMessageBytes, spec.IdleTimeout)
		if err != nil {
			return err
		}
		if now := time.Now(); !messages.AllowN(now, 1) || !bytes.AllowN(now, len(line)) {
			return errTooOften
		}
		if err := decoder.withMessage(line, func(message *spec.SidecarMessage) {
			st.turns.take(func() error { return st.handle(message) })
		}); err != nil {
			return err
		}
	}
}

func (st *stream) caller() (resolve.Caller, error) {
	caller, known := st.store.Caller(st.member.pod.UID)
	if !known {
		return caller, errPodGone
	}
	return caller, nil
}

func (st *stream) sendKeepalive() error {
	st.keepalive.Reset(spec.KeepaliveInterval)
	return st.peer.send(spec.OperatorMessage{CA: st.newBundle(), Backpressure: st.strain.behind.Load()})
}

func (st *stream) welcome() error {
	caller, err := st.caller()
	if err != nil {
		return err
	}
	first := st.firstRules(caller)
	st.rebind()
	if err := st.peer.send(spec.OperatorMessage{CA: st.newBundle(), Rules: &first[0], Backpressure: st.strain.behind.Load()}); err != nil {
		return err
	}
	return st.push(first[1:], nil)
}

func (st *stream) handle(message *spec.SidecarMessage) error {
	caller, err := st.caller()
	if err != nil {
		return err
	}
	st.unsubscribe(message.Unsubscribe)
	answers, err := st.subscribe(caller, message.Subscribe)
	if err != nil {
		return err
	}
	st.forget(message.Forget)
	identities, err := st.identify(message.Identify)
	if err != nil {
		return err
	}
	if err := st.push(answers, identities); err != nil {
		return err
	}
	st.account.record(message)
	if message.Goodbye {
		return errGoodbye
	}
	return nil
}

func (st *stream) catchUp() error {
	// Taken before the caller is read, so that a relabelling in between is marked again.
	stale := st.hub.takeStale(st.member)
	caller, err := st.caller()
	if err != nil {
		return err
	}
	return st.push(st.refresh(caller, stale))
}

func (st *stream) push(updates []spec.Rules, identities []spec.Identity) error {
	for _, update := range updates {
		if err := st.peer.send(spec.OperatorMessage{Rules: &update}); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(identities, identitiesPerMessage) {
		if err := st.peer.send(spec.OperatorMessage{Identities: some}); err != nil {
			return err
		}
	}
	st.rebind()
	return nil
}

func (st *stream) sendOrders() error {
	orders := st.account.fleet.Update()
	if len(orders.Leases)+len(orders.Trips) == 0 {
		return nil
	}
	return st.peer.send(spec.OperatorMessage{Global: &orders})
}

func (st *stream) rebind() {
	if scope, changed := st.takeScope(); changed {
		st.account.bind(scope)
	}
}

// newBundle returns the CA bundle if the sidecar has not been sent it yet.
func (st *stream) newBundle() string {
	bundle := st.certificates.Bundle()
	if slices.Equal(bundle, st.bundle) {
		return ""
	}
	st.bundle = bundle
	return string(bundle)
}
