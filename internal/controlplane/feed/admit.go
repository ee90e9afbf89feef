package feed

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// MaxUnauthenticated bounds each of these: the connections that have sent nothing, those that have yet
	// to finish their hello, and those whose tokens are waiting for review.
	MaxUnauthenticated = 1024
	helloTimeout       = 5 * time.Second
	// reviewTimeout is less than spec.SilenceLimit, so that the sidecar is still there to be answered.
	reviewTimeout = 10 * time.Second
)

var (
	errBusy    = refusal{busy, "too many sidecars are connecting at once: try again"}
	errLoading = refusal{loading, "the operator is still loading its policies: try again"}
)

// admission is who a sidecar has proved to be, and the release that it says it is.
type admission struct {
	reports.Pod
	release string
}

// serve takes one connection from its handshake to its end.
func (s *server) serve(ctx context.Context, p *peer) error {
	admitted, err := s.admit(ctx, p)
	if err == nil {
		return s.runStream(ctx, p, admitted)
	}
	if why, refused := errors.AsType[refusal](err); refused {
		defer s.lobby.enter(p)()
		p.refuse(why)
	}
	return err
}

func (s *server) admit(ctx context.Context, p *peer) (admission, error) {
	admitted, err := s.awaitTurn(ctx, p)
	if err != nil {
		return admission{}, err
	}
	defer admitted()
	if err := p.socket.SetWriteDeadline(time.Now().Add(helloTimeout)); err != nil {
		return admission{}, err
	}
	leave := s.lobby.enter(p)
	line, err := p.receive(ctx, spec.MaxHelloBytes, helloTimeout)
	leave()
	if err != nil {
		return admission{}, err
	}
	var hello spec.Hello
	if err := decode(line, &hello); err != nil {
		return admission{}, err
	}
	if hello.Version != spec.Version {
		return admission{}, refusal{otherVersion, fmt.Sprintf(
			"the sidecar speaks version %d and the operator version %d: recreate the pod to get a matching sidecar", hello.Version, spec.Version)}
	}

	if !s.reviewing.take() {
		return admission{}, errBusy
	}
	defer s.reviewing.release()
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	select {
	case <-s.loaded:
		began := time.Now()
		pod, err := s.reviewer.identify(ctx, hello.Token)
		countReview(began, err)
		return admission{pod, hello.Release}, err
	case <-ctx.Done():
		return admission{}, errLoading
	}
}

// awaitTurn takes only a peer that has spoken to the gate, so that idle connections use up no turns.
// They have a lobby of their own, or a wave of new ones would push out the handshakes that are under way.
func (s *server) awaitTurn(ctx context.Context, p *peer) (admitted func(), err error) {
	leave := s.silent.enter(p)
	err = p.awaitFirstByte(helloTimeout)
	leave()
	if err != nil {
		return nil, err
	}
	return s.gate.pass(ctx)
}

// lobby holds the connections whose pace is set by an unknown peer. When it is full the oldest goes,
// because turning away the newest would let idle connections lock every sidecar out.
type lobby struct {
	mu      sync.Mutex
	waiting list.List
}

func (l *lobby) enter(p *peer) (leave func()) {
	var oldest *peer
	l.mu.Lock()
	if l.waiting.Len() == MaxUnauthenticated {
		oldest = l.waiting.Remove(l.waiting.Front()).(*peer)
	}
	place := l.waiting.PushBack(p)
	l.mu.Unlock()
	if oldest != nil {
		// Closing waits for the connection's reader to be scheduled. Under the lock, a busy operator
		// would let peers leave more slowly than they came, and run out of descriptors.
		oldest.hangUp()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(place)
	}
}

// slots is a semaphore that never waits.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) release() { <-s }
