package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAClusterThatHasNeverAnsweredIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay time.Duration
		client := &http.Client{Transport: new(firstAnswer).wrap(roundTripper(func(r *http.Request) (*http.Response, error) {
			select {
			case <-time.After(delay):
				return &http.Response{Body: http.NoBody}, nil
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		}))}
		for _, step := range []struct {
			delay time.Duration
			want  string
		}{
			{time.Hour, "cannot reach the cluster at cluster.example (no answer in 8s; --request-timeout allows longer)"},
			{time.Second, "answered"},
			{time.Hour, "answered"},
		} {
			got := "answered"
			delay = step.delay
			if response, err := client.Get("https://cluster.example/api"); err != nil {
				got = WithAdvice(err).Error()
			} else {
				_ = response.Body.Close()
			}
			if !strings.HasPrefix(got, step.want) {
				t.Errorf("an answer after %s gives %q, want %q", delay, got, step.want)
			}
		}
	})
}

func TestAdviceIsAddedOnceAndKeepsTheCause(t *testing.T) {
	unreachable := &url.Error{URL: "https://cluster.example/api", Err: io.EOF}
	for _, wrapped := range []error{fmt.Errorf("not confirmed: %w", WithAdvice(unreachable)), noLeader(unreachable)} {
		if got := WithAdvice(wrapped); got.Error() != wrapped.Error() || !errors.Is(got, io.EOF) {
			t.Errorf("got %q, want %q with its cause", got, wrapped)
		}
	}
}
