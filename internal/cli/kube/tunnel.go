package kube

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
)

// complaintWait is how long after its data a forward's error may come.
const complaintWait = time.Second

// connectThrough opens the pair of streams that stands for one connection to the leader's port.
func connectThrough(tunnel httpstream.Connection) (net.Conn, error) {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, leaderPort)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	complaints, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	_ = complaints.Close() // Only the kubelet writes to it.
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	// The pipe supplies the deadlines and addresses that a stream lacks.
	near, far := net.Pipe()
	conn := &forwarded{Conn: near, complaint: make(chan string, 1)}
	go func() {
		text, _ := io.ReadAll(io.LimitReader(complaints, maxRefusalBytes))
		conn.complaint <- string(text)
		close(conn.complaint)
		if len(text) > 0 {
			_ = far.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		time.AfterFunc(complaintWait, func() { _ = tunnel.Close() })
	}()
	return conn, nil
}

// forwarded ends with the kubelet's reason, if it gives one.
type forwarded struct {
	net.Conn
	complaint chan string
}

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		select {
		case text := <-f.complaint:
			if text != "" {
				err = errors.New(text)
			}
		case <-time.After(complaintWait):
		}
	}
	return n, err
}
