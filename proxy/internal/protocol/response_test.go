package protocol

import (
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestAFailureNeverReadsAsASuccess(t *testing.T) {
	for status, want := range map[Status]Reason{
		{HTTP: 429}:                {UpstreamFailure, 429, "Too Many Requests", spec.GRPCUnavailable},
		{HTTP: 302}:                {UpstreamFailure, 502, "Bad Gateway", spec.GRPCUnavailable},
		{HTTP: 200, HasGRPC: true}: {UpstreamFailure, 502, "Bad Gateway", spec.GRPCUnavailable},
		{HTTP: 200, HasGRPC: true, GRPC: spec.GRPCDataLoss}: {UpstreamFailure, 502, "Bad Gateway", spec.GRPCDataLoss},
	} {
		if got := FailureOf(status); got != want {
			t.Errorf("%+v: got %+v, want %+v", status, got, want)
		}
	}
}

func TestASharedResponseKeepsNoHeaderOfItsConnection(t *testing.T) {
	kept := EndToEnd([]Field{
		NewField("X-Hop", "1"), NewField("Connection", "close, x-hop"), NewField("Etag", "7"), NewField("Content-Length", "0"),
	})
	if len(kept) != 1 || !kept[0].Is("etag") {
		t.Errorf("kept %q", kept)
	}
}
