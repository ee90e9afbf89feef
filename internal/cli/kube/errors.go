package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	fallbackServer = "http://localhost:8080"
	// firstAnswerTimeout is how long a cluster may take to show that it is there, unless --request-timeout is given.
	firstAnswerTimeout = 8 * time.Second
)

// advisedError already says what to do, so WithAdvice leaves alone any error that wraps it.
type advisedError struct{ error }

func (e advisedError) Unwrap() error { return e.error }

// WithAdvice adds what to do about an error of Kubernetes' client. It returns any other with its text unchanged.
// A caller may wrap the result, and its words survive a later call.
func WithAdvice(err error) error {
	if _, advised := errors.AsType[advisedError](err); advised || err == nil {
		return err
	}
	return advisedError{addAdvice(err)}
}

func addAdvice(err error) error {
	var request *url.Error
	var certificate *tls.CertificateVerificationError
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: ask the cluster's administrator for that permission (docs/operate/security.md lists what each command needs)", err)
	case apierrors.IsUnauthorized(err):
		return errors.New("the cluster does not accept your credentials: log in again, or choose another --context")
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%w: install Fusebox, or choose another --context", err)
	case errors.As(err, &certificate):
		return fmt.Errorf("the cluster's certificate is not trusted (%w): fetch its kubeconfig again", certificate.Err)
	case errors.As(err, &request) && !errors.Is(err, context.Canceled):
		server := request.URL
		if parsed, err := url.Parse(server); err == nil {
			server = parsed.Host
		}
		return fmt.Errorf("cannot reach the cluster at %s (%w): check your network, --context and --kubeconfig", server, request.Err)
	}
	return err
}

func badKubeconfig(err error) error {
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig or --context")
	}
	return fmt.Errorf("%w: check --kubeconfig and --context against `kubectl config get-contexts`", err)
}

// firstAnswer bounds requests until one has been answered. It sits below authentication, so a login may take its time.
type firstAnswer struct {
	came atomic.Bool
}

func (f *firstAnswer) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if f.came.Load() {
			return next.RoundTrip(request)
		}
		// A deadline would also cut the body short.
		ctx, cancel := context.WithCancelCause(request.Context())
		timer := time.AfterFunc(firstAnswerTimeout, func() {
			cancel(fmt.Errorf("no answer in %s; --request-timeout allows longer", firstAnswerTimeout))
		})
		defer timer.Stop()
		response, err := next.RoundTrip(request.WithContext(ctx))
		if err == nil {
			f.came.Store(true)
		} else if cause := context.Cause(ctx); cause != nil {
			err = cause
		}
		return response, err
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }
