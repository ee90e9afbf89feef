package forward

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// resolverOf returns Go's own resolver, before a server that gives each question a code and no record.
func resolverOf(code func(dnsmessage.Question) dnsmessage.RCode) confirming {
	dial := func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			var size uint16
			var message dnsmessage.Message
			_ = binary.Read(server, binary.BigEndian, &size)
			if query, _ := io.ReadAll(io.LimitReader(server, int64(size))); message.Unpack(query) != nil {
				return
			}
			message.Response, message.RecursionAvailable, message.RCode, message.Additionals = true, true, code(message.Questions[0]), nil
			answer, _ := message.Pack()
			_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		}()
		return client, nil
	}
	return confirming{&net.Resolver{PreferGo: true, Dial: dial}, &net.Resolver{PreferGo: true, Dial: dial, StrictErrors: true}}
}

func TestAFailedQueryIsNotADeletedName(t *testing.T) {
	for _, first := range []dnsmessage.RCode{dnsmessage.RCodeServerFailure, dnsmessage.RCodeNameError} {
		resolver := resolverOf(func(q dnsmessage.Question) dnsmessage.RCode {
			if q.Type == dnsmessage.TypeA {
				return first
			}
			time.Sleep(20 * time.Millisecond) // The later answer is the one that Go reports.
			return dnsmessage.RCodeNameError
		})
		if _, err := resolver.LookupNetIP(t.Context(), "ip", "payments"); err == nil || notFound(err) != (first == dnsmessage.RCodeNameError) {
			t.Errorf("%v gave %v", first, err)
		}
	}
}
