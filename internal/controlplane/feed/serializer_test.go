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

func newSerializer(t *testing.T) *serializer {
	t.Helper()
	ctx, end := context.WithCancelCause(t.Context())
	return &serializer{ctx: ctx, cancel: end}
}

func TestRequestsThatComeDuringATaskShareItsNextRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, stalled := 0, make(chan struct{})
		request := newSerializer(t).task(func() error {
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

func TestTheFirstFailureIsTheLastTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, broken := newSerializer(t), errors.New("broken")
		stream.task(func() error { return broken })()
		synctest.Wait()
		late := func() error {
			t.Error("a task ran after the end")
			return nil
		}
		stream.run(late)
		stream.task(late)()
		if err := stream.stop(errGoodbye, func() { t.Error("it closed the connection with no task in flight") }); !errors.Is(err, broken) {
			t.Errorf("the cause is %v", err)
		}
		time.Sleep(2 * lingerTime)
	})
}

func TestATaskThatIsStuckInAWriteDoesNotHoldUpTheEnd(t *testing.T) {
	stream, hungUp := newSerializer(t), make(chan struct{})
	writing := make(chan struct{})
	stream.task(func() error {
		close(writing)
		<-hungUp
		return net.ErrClosed
	})()
	<-writing
	// Not in synctest, whose clock stands still while a goroutine waits for a mutex.
	if err := stream.stop(os.ErrDeadlineExceeded, func() { close(hungUp) }); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the cause is %v", err)
	}
}
