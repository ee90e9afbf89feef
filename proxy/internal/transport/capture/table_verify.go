package capture

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// A redirected connect always succeeds, which would break failover, dual stack and start-up scripts. So unless a policy may
// have to answer in the target's place, a connection is redirected only if its server has just been seen to accept one:
//
//  1. Otherwise the SYN goes to the real server. If that refuses or is silent, the client sees exactly that.
//  2. If it accepts, its address is marked as up, and its SYN-ACK is given a wrong acknowledgment number.
//  3. The client resets that handshake, before the server's application has seen it, and sends its SYN again within
//     three timer ticks. That SYN is redirected.

const (
	// upTimeout is how long one accepted connection vouches for its server. Longer would spare more connects the extra
	// round trip, and let more of them succeed after the server has gone.
	upTimeout = 3 * time.Second
	// handshakeTimeout is short of the client's own first retransmission, after which it would not retry quickly.
	// A slower handshake is left to complete, and that connection goes direct.
	handshakeTimeout = 950 * time.Millisecond
	// attemptTimeout is how long the sidecar has to learn of a connect that failed.
	attemptTimeout = 10 * time.Second
	// attemptSlotMask picks the bits of a client's port that tell its attempts apart. Linux prefers even ports.
	attemptSlotMask = 0x01fe
)

type verifySets struct {
	// up holds the servers that have just accepted a connection.
	up *nftables.Set
	// verifying and resetting hold connections, at steps 1 and 3.
	verifying, resetting *nftables.Set
	// attempted and attempts hold the unanswered connects to destinations with a policy, which the sidecar counts as failures.
	attempted, attempts *nftables.Set
}

// kernelRetriesQuickly reports whether step 3 is quick. Before Linux 5.6 it takes a second.
func kernelRetriesQuickly() bool {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return err == nil && slices.Compare([]int{major, minor}, []int{5, 6}) >= 0
}

func (t *table) addVerifySets(sets *outboundSets) {
	server := []nftables.SetDatatype{sets.addressType, nftables.TypeInetService}
	connection := []nftables.SetDatatype{sets.addressType, nftables.TypeInetService, nftables.TypeInetService}
	sets.verifySets = verifySets{
		up:        t.addDynamicSet("up"+sets.suffix, upTimeout, server...),
		verifying: t.addDynamicSet("verifying"+sets.suffix, handshakeTimeout, connection...),
		resetting: t.addDynamicSet("resetting"+sets.suffix, time.Second, connection...),
		attempted: t.addDynamicSet("attempted"+sets.suffix, attemptTimeout, server...),
		attempts:  t.addDynamicSet("attempts"+sets.suffix, attemptTimeout, connection...),
	}
}

func (t *table) noteAttempt(sets *outboundSets) clause {
	address, port, clientPort := sets.sentTo()
	return slices.Concat(
		key(address, port, clientPort.masked(portKey(attemptSlotMask))), refresh(sets.attempts),
		key(address, port), refresh(sets.attempted),
		flagKey, refresh(t.attempted))
}

// addVerifyChains returns the chains of step 1: one that notes the attempt for the sidecar, and one that does not.
func (t *table) addVerifyChains(sets *outboundSets) (counted, uncounted *nftables.Chain) {
	address, port, clientPort := sets.sentTo()
	isTCP := sets.isTCP()

	uncounted = t.addChain("verify" + sets.suffix)
	t.addRule(uncounted, isTCP, key(address, port), isIn(sets.up), redirectTo(spec.OutboundPort))
	t.addRule(uncounted, isTCP, key(address, port, clientPort), refresh(sets.verifying))

	counted = t.addChain("count" + sets.suffix)
	t.addRule(counted, isTCP, key(address, port), isNotIn(sets.up), t.noteAttempt(sets))
	t.addRule(counted, goTo(uncounted))
	return counted, uncounted
}

// addVerification adds steps 2 and 3. Connection tracking sees only the true numbers, so it ends the first handshake cleanly.
func (t *table) addVerification() {
	in := t.addBaseChain("answers", nftables.ChainTypeFilter, nftables.ChainHookInput, afterEveryFilter)
	out := t.addBaseChain("resets", nftables.ChainTypeFilter, nftables.ChainHookOutput, beforeConntrack)
	accepted, reset := t.addChain("accepted"), t.addChain("reset")
	t.addRule(in, protocolIs(unix.IPPROTO_TCP), hasTCPFlags(tcpSYN|tcpACK), goTo(accepted))
	t.addRule(out, protocolIs(unix.IPPROTO_TCP), hasTCPFlags(tcpRST), goTo(reset))
	// The sidecar's own listener says nothing of the server.
	t.addRule(accepted, wasRedirected, answeredFromPort(spec.OutboundPort), leaveAlone)

	for _, sets := range t.outbound {
		isTCP := sets.isTCP()
		address, port, clientPort := sets.receivedFrom()
		connection := key(address, port, clientPort)
		// If the set is full, the connection must not be sent round again.
		t.addRule(accepted, isTCP, key(address, port), refresh(sets.up),
			connection, isIn(sets.verifying), connection, removeFrom(sets.verifying), connection, refresh(sets.resetting),
			flipTopBit(acknowledgmentAt),
			key(address, port, clientPort.masked(portKey(attemptSlotMask))), removeFrom(sets.attempts))

		// A reset takes its sequence number from the acknowledgment that provoked it, and the server would ignore the wrong one.
		connection = key(sets.sentTo())
		t.addRule(reset, isTCP, connection, isIn(sets.resetting), connection, removeFrom(sets.resetting), flipTopBit(sequenceAt))
	}
}
