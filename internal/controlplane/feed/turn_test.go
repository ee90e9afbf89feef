package feed

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func newTurns(t *testing.T) *turns {
	t.Helper()
	life, end := context.WithCancelCause(t.Context())
	return &turns{life: life, end: end}
}

func TestRequestsThatComeDuringATurnShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, stalled := 0, make(chan struct{})
		request := newTurns(t).errand(func() error {
			runs++
			<-stalled
			return nil
		})
		request()
		synctest.Wait()
		for range 1000 {
			request()
		}
		close(stalled)
		if synctest.Wait(); runs != 2 {
			t.Errorf("it ran %d times", runs)
		}
	})
}

func TestTheFirstFailureIsTheLastTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, broken := newTurns(t), errors.New("broken")
		stream.errand(func() error { return broken })()
		synctest.Wait()
		late := func() error {
			t.Error("a turn came after the end")
			return nil
		}
		stream.take(late)
		stream.errand(late)()
		if err := stream.finish(errGoodbye, func() { t.Error("it hung up with no turn under way") }); !errors.Is(err, broken) {
			t.Errorf("the cause is %v", err)
		}
		time.Sleep(2 * lingerTime)
	})
}

func TestATurnThatIsStuckInAWriteDoesNotHoldUpTheEnd(t *testing.T) {
	stream, hungUp := newTurns(t), make(chan struct{})
	writing := make(chan struct{})
	stream.errand(func() error {
		close(writing)
		<-hungUp
		return net.ErrClosed
	})()
	<-writing
	// Not in synctest, whose clock stands still while a goroutine waits for a mutex.
	if err := stream.finish(os.ErrDeadlineExceeded, func() { close(hungUp) }); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the cause is %v", err)
	}
}
