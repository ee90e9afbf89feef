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
	errPodGone    = refusal{reasonPodGone, "the token's pod has ended, or the operator has not seen it yet"}
	errSuperseded = refusal{reasonSuperseded, "the same pod has opened another stream"}
	errTooOften   = refusal{reasonLimit, fmt.Sprintf("messages are too frequent: the limit is %d messages and %d bytes a second",
		spec.MessagesPerSecond, spec.BytesPerSecond)}
	errGoodbye = errors.New("the sidecar shut down")
)

// stream serves one authenticated sidecar. Only its reader has a lasting goroutine, because stacks are
// much of the leader's memory. Keepalives and rule pushes run as tasks, one at a time.
type stream struct {
	subscriptionState
	tasks        serializer
	peer         *peer
	certificates Certificates
	backpressure *backpressure
	// sink and keepalive are nil until open has succeeded.
	sink      *reportSink
	keepalive *time.Timer
	// bundle is the CA bundle that the sidecar was last sent.
	bundle []byte
}

func (s *server) runStream(serving context.Context, p *peer, sidecar authenticatedPod) error {
	ctx, end := context.WithCancelCause(serving)
	st := &stream{
		subscriptionState: subscriptionState{
			store: s.Cluster, hub: s.hub,
			addresses: map[netip.Addr]map[netip.AddrPort]*cluster.Bound{}, clients: map[netip.Addr]spec.Caller{},
		},
		tasks:        serializer{ctx: ctx, cancel: func(cause error) { end(cause); p.interrupt() }},
		peer:         p,
		certificates: s.Certificates,
		backpressure: &s.backpressure,
	}
	st.tasks.run(func() error { return st.open(s, sidecar) })
	err := st.tasks.stop(st.read(s.decoder), p.close)
	if st.subscriber != nil {
		s.hub.leave(st.subscriber)
	}
	if st.sink != nil {
		st.keepalive.Stop()
		_, gone := st.caller()
		st.sink.close(serving, gone != nil || errors.Is(err, errGoodbye))
	}
	if rejection, refused := errors.AsType[refusal](err); refused {
		if rejection.reason == reasonLimit {
			s.log.Info("Cut a sidecar off", "pod", sidecar.Namespace+"/"+sidecar.Name, "cause", rejection.message)
		}
		p.refuse(rejection)
	}
	return err
}

// open is the stream's first task, so no other finds the stream half initialized.
func (st *stream) open(s *server, sidecar authenticatedPod) error {
	st.subscriber = st.hub.join(sidecar.Pod, st.tasks.task(st.pushChanges), func() {
		st.tasks.cancel(errSuperseded)
		time.AfterFunc(lingerTime, st.peer.close) // The stream may be stuck in a write.
	})
	// This also catches a deleted pod's token, which the API server's cache accepts for some seconds more.
	podKnown := func(context.Context) (bool, error) { return st.store.Pod(sidecar.UID) != nil, nil }
	if wait.PollUntilContextTimeout(st.tasks.ctx, callerPoll, callerTimeout, true, podKnown) != nil {
		return errPodGone
	}
	var err error
	if st.sink, err = s.openSink(st.tasks.ctx, sidecar.Pod, st.tasks.task(st.sendGlobalUpdate)); err != nil {
		return err
	}
	st.sink.reports.Register(sidecar.release, st.unbound)
	st.keepalive = time.AfterFunc(spec.KeepaliveInterval, func() { st.tasks.run(st.sendKeepalive) })
	return st.sendFirstRules()
}

// read handles one message at a time, until the sidecar breaks a limit or the stream ends.
func (st *stream) read(decoder *decoder) error {
	messages := rate.NewLimiter(spec.MessagesPerSecond, spec.MessageBurst)
	bytes := rate.NewLimiter(spec.BytesPerSecond, spec.ByteBurst)
	for {
		line, err := st.peer.receive(st.tasks.ctx, spec.MaxMessageBytes, spec.IdleTimeout)
		if err != nil {
			return err
		}
		if now := time.Now(); !messages.AllowN(now, 1) || !bytes.AllowN(now, len(line)) {
			return errTooOften
		}
		if err := decoder.withMessage(line, func(message *spec.SidecarMessage) {
			st.tasks.run(func() error { return st.handle(message) })
		}); err != nil {
			return err
		}
	}
}

func (st *stream) caller() (resolve.Caller, error) {
	caller, known := st.store.Caller(st.subscriber.pod.UID)
	if !known {
		return caller, errPodGone
	}
	return caller, nil
}

func (st *stream) sendKeepalive() error {
	st.keepalive.Reset(spec.KeepaliveInterval)
	return st.peer.send(spec.OperatorMessage{CA: st.newBundle(), Backpressure: st.backpressure.active.Load()})
}

func (st *stream) sendFirstRules() error {
	caller, err := st.caller()
	if err != nil {
		return err
	}
	first := st.firstRules(caller)
	st.updateScope()
	message := spec.OperatorMessage{CA: st.newBundle(), Rules: &first[0], Backpressure: st.backpressure.active.Load()}
	if err := st.peer.send(message); err != nil {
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
	st.sink.record(message)
	if message.Goodbye {
		return errGoodbye
	}
	return nil
}

func (st *stream) pushChanges() error {
	// The stale set is taken before the pod is read, so that a change of labels in between is marked again.
	stale := st.hub.takeStale(st.subscriber)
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
	st.updateScope()
	return nil
}

func (st *stream) sendGlobalUpdate() error {
	update := st.sink.limits.Update()
	if len(update.Leases)+len(update.Trips) == 0 {
		return nil
	}
	return st.peer.send(spec.OperatorMessage{Global: &update})
}

func (st *stream) updateScope() {
	if scope, changed := st.takeScope(); changed {
		st.sink.bind(scope)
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
