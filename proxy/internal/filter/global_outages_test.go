package filter_test

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestPodsKeepTheirSharesWithoutTheOperatorAndThroughItsReturn(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		pods := n.add(5)
		defer n.watchShares()()
		offer(pods, 200, 80, 20, 10, 2)
		time.Sleep(settlesIn)
		n.killOperator()
		share := pods[0].share()
		n.admitsAHundred("with no operator", 60)
		within(t, "the busiest pod's share", pods[0].share(), share, share)

		n.startOperator()
		time.Sleep(time.Minute) // A new leader may take long to load the cluster.
		for _, p := range pods {
			p.connect()
			n.admitsAHundred("as pods return", int(spec.MaxReconnectDelay/time.Second))
		}
		offer(pods, 0, 0, 0, 0, 200)
		time.Sleep(settlesIn)
		n.admitsAHundred("under the new leader", 5)
	})
}

func TestANewLeaderDoesNotGiveAllToANewPodThatComesFirst(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		old := n.add(2)
		offer(old, 200)
		time.Sleep(settlesIn)
		n.killOperator()
		n.startOperator()
		newcomer := n.add(1)
		offer(newcomer, 200)
		time.Sleep(spec.MaxReconnectDelay)
		within(t, "its share", newcomer[0].share(), spec.FirstShare, spec.FirstShare+1e-6)
		old[0].connect()
		old[1].connect()
		time.Sleep(settlesIn)
		n.admitsAHundred("with all three", 5)
		within(t, "its share", newcomer[0].share(), 0.32, 0.34)
	})
}

func TestANewLeaderStopsWaitingForPodsThatAreGone(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		offer(n.add(2), 200)
		time.Sleep(settlesIn)
		n.killOperator()
		n.pods[1].stop()
		n.startOperator()
		n.pods[0].connect()
		time.Sleep(6 * time.Second)
		n.admitsAHundred("alone", 5)
	})
}

func TestASilentPodMayStillBeUsingItsShare(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		pods := n.add(3)
		stopWatching := n.watchShares()
		offer(pods, 200, 20, 20)
		time.Sleep(settlesIn)
		pods[0].cutCable()
		offer(pods[1:], 200)
		n.admitsAHundred("before the silence is noticed", int(spec.IdleTimeout/time.Second))
		pods[0].disconnect(false)
		n.admitsAHundred("after it", 29)
		stopWatching()

		pods[0].stopCalling()
		time.Sleep(settlesIn)
		n.admitsAHundred("once it is given up", 5)

		pods[0].connect()
		offer(pods[:1], 200)
		time.Sleep(settlesIn)
		n.admitsAHundred("when it returns", 5)
		within(t, "its share", pods[0].share(), 0.32, 0.34)
	})
}
