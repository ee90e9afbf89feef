package feed

import (
	"errors"
	"net"
	"testing"
	"time"
)

func TestTheOldestPendingConnectionIsClosedToMakeRoom(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	newPeer := func() *peer {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return &peer{socket: conn.(*net.TCPConn)}
	}
	closed := func(p *peer) bool { return errors.Is(p.socket.SetDeadline(time.Time{}), net.ErrClosed) }

	var l pendingConns
	oldest, rest := newPeer(), newPeer()
	leave := l.add(oldest)
	for range MaxUnauthenticated - 1 {
		l.add(rest)
	}
	if closed(oldest) {
		t.Fatal("dropped a connection with room to spare")
	}
	l.add(rest)
	leave()
	if !closed(oldest) || closed(rest) || l.waiting.Len() != MaxUnauthenticated {
		t.Errorf("oldest closed: %t, others closed: %t, waiting: %d", closed(oldest), closed(rest), l.waiting.Len())
	}
}

func TestASlowCloseBlocksNoOtherPendingConnection(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	socket, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	// A close waits for whoever is using the descriptor.
	raw, _ := socket.SyscallConn()
	inUse := make(chan struct{})
	go func() { _ = raw.Control(func(uintptr) { close(inUse); <-t.Context().Done() }) }()
	<-inUse

	var l pendingConns
	l.add(&peer{socket: socket})
	var leave func()
	for range MaxUnauthenticated - 1 {
		leave = l.add(&peer{})
	}
	go l.add(&peer{})
	for socket.SetDeadline(time.Time{}) == nil { // Until the close has begun.
		time.Sleep(time.Millisecond)
	}
	left := make(chan struct{})
	go func() { leave(); close(left) }()
	select {
	case <-left:
	case <-time.After(time.Minute):
		t.Error("a peer cannot leave while the oldest is being closed")
	}
}
