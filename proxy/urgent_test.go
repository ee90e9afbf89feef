package proxy_test

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func sendUrgent(p Peer, b byte) {
	raw, err := p.SyscallConn()
	Must(p.T, err)
	Must(p.T, raw.Write(func(fd uintptr) bool {
		err = unix.Send(int(fd), []byte{b}, unix.MSG_OOB)
		return err != unix.EAGAIN //nolint:errorlint // A system call's error is never wrapped.
	}))
	Must(p.T, err)
}

// expectUrgent checks that b is urgent, and that its place in the stream is just after what has been read.
func expectUrgent(p Peer, b byte) {
	p.T.Helper()
	raw, err := p.SyscallConn()
	Must(p.T, err)
	var got [1]byte
	var atMark uint32
	Must(p.T, raw.Read(func(fd uintptr) bool {
		if _, _, err := unix.Recvfrom(int(fd), got[:], unix.MSG_OOB); err != nil {
			return false
		}
		atMark, _ = unix.IoctlGetUint32(int(fd), unix.SIOCATMARK)
		return true
	}))
	Equal(p.T, got[0], b)
	Equal(p.T, atMark, 1)
}

func passesUrgent(from Peer, before string, to Peer) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.WriteString(from, before)
		sendUrgent(from, '!')
		_, _ = io.WriteString(from, "after")
	}()
	defer func() { <-sent }()
	to.Expect(before)
	expectUrgent(to, '!')
	to.Expect("after")
}

func TestUrgentDataKeepsItsPlace(t *testing.T) {
	WithAndWithoutPolicy(t, func(t *testing.T, start func(string) *Sidecar) {
		// The first two leave the protocol undecided, and the others end where one of the sidecar's buffers does.
		for _, before := range []string{"", "GE", strings.Repeat("\x00", 4<<10), strings.Repeat("\x00", 1<<20)} {
			_, client, server := Connect(t, start)
			passesUrgent(client, before, server)
			passesUrgent(server, before, client)
			passesUrgent(client, before, server)
		}
		_, client, server := Connect(t, start)
		passesUrgent(server, "", client)
	})
}

// TCP marks only the latest urgent byte. A reader that asks for them inline gets them all.
func TestNoUrgentByteIsLostToTheNext(t *testing.T) {
	_, client, server := Connect(t, UnderPolicy(t))
	raw, err := server.SyscallConn()
	Must(t, err)
	Must(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_OOBINLINE, 1) }))
	Must(t, err)
	const text = "0123456789"
	for _, b := range []byte(text) {
		sendUrgent(client, b)
	}
	Must(t, client.CloseWrite())
	server.Expect(text)
	server.ExpectEnd(io.EOF)
}

func TestUrgentDataIsNoPartOfAnHTTPRequest(t *testing.T) {
	client := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply().Dial()
	client.Asks("GET /200 HTTP/1.1\r\nHost: payments\r\n\r\n", 200)
	client.Send("GET /2")
	sendUrgent(client, '!')
	client.Asks("01 HTTP/1.1\r\nHost: payments\r\n\r\n", 201)
}
