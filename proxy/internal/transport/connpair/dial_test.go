package connpair

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

func TestADialThatFailsForWantOfResourcesIsNotTheTargetsFault(t *testing.T) {
	for errno, want := range map[syscall.Errno]error{
		syscall.EMFILE: protocol.ErrNoResources, syscall.EADDRNOTAVAIL: protocol.ErrNoResources,
		syscall.ECONNREFUSED: protocol.ErrConnectFailed, syscall.ENETUNREACH: protocol.ErrConnectFailed,
	} {
		for _, err := range []error{errno, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}} {
			if got := DialError(err); !errors.Is(got, want) {
				t.Errorf("%v: got %q, want %q", err, got, want)
			}
		}
	}
}
