package feed

import (
	"context"
	"errors"
	"testing"

	"github.com/fusebox-operator/fusebox/internal/controlplane/globallimit"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestAnEvictedStreamThatOpensLateDoesNotReplaceItsSuccessor(t *testing.T) {
	store, pod := reports.NewStore(), reports.Pod{Namespace: "shop", Name: "checkout", UID: "u"}
	s := &server{Options: Options{Reports: store}, limits: globallimit.New(store.FailoverGraceUntil)}
	evicted, end := context.WithCancelCause(t.Context())
	end(errSuperseded)
	successor, err := s.openSink(t.Context(), pod, func() {})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.openSink(evicted, pod, func() {}); !errors.Is(err, errSuperseded) {
		t.Errorf("the evicted stream got %v", err)
	}
	if successor.record(&spec.SidecarMessage{Report: &spec.Report{}}); !store.Connected(pod.UID) {
		t.Error("the successor's report was ignored")
	}
}
