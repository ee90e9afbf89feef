package feed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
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
		if err := stream.finish(errGoodbye); !errors.Is(err, broken) {
			t.Errorf("the cause is %v", err)
		}
	})
}
