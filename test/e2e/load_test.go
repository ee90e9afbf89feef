//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

func get(url string) checkout.Request { return checkout.Request{URL: url, Get: true} }

func getAs(user, url string) checkout.Request {
	return checkout.Request{URL: url, Get: true, Header: http.Header{"Authorization": {user}}}
}

func times(count int, requests ...checkout.Request) []checkout.Request {
	return slices.Repeat(requests, count)
}

// load has a checkout pod start a call at each interval, and returns the outcomes in the requests' order.
func (p pod) load(interval time.Duration, requests []checkout.Request) []checkout.Outcome {
	GinkgoHelper()
	outcomes, err := p.tryLoad(checkout.Load{Requests: requests, Interval: interval})
	Expect(err).NotTo(HaveOccurred())
	return outcomes
}

func (p pod) tryLoad(load checkout.Load) (outcomes []checkout.Outcome, err error) {
	body, err := json.Marshal(load)
	if err != nil {
		return nil, err
	}
	if body, err = p.request("POST", checkout.Port, "load").Body(body).DoRaw(ctx); err != nil {
		return nil, fmt.Errorf("%w: %s", err, body)
	}
	err = json.Unmarshal(body, &outcomes)
	return outcomes, err
}

// startCalls starts calls together, and returns when all are written. The channel gets their outcomes when the last has ended.
func (p pod) startCalls(requests ...checkout.Request) <-chan []checkout.Outcome {
	GinkgoHelper()
	sent := func() int { return decode[int](p.request("GET", checkout.Port, "sent")) }
	before, ended := sent(), make(chan []checkout.Outcome, 1)
	go func() {
		outcomes, err := p.tryLoad(checkout.Load{Requests: requests})
		if err != nil {
			outcomes = []checkout.Outcome{{Error: err.Error()}} // An assertion here could outlive its spec.
		}
		ended <- outcomes
	}()
	Eventually(sent).WithPolling(20 * time.Millisecond).Should(Equal(before + len(requests)))
	return ended
}

// pace has a checkout pod call a URL at that rate from now on.
func (p pod) pace(url string, perSecond int) {
	GinkgoHelper()
	body, err := json.Marshal(checkout.Pace{URL: url, PerSecond: perSecond})
	Expect(err).NotTo(HaveOccurred())
	Expect(p.request("PUT", checkout.Port, "pace").Body(body).Do(ctx).Error()).To(Succeed())
}

// arrivals counts the HTTP requests that reached a payments pod in each of the last seconds, the oldest first.
func (p pod) arrivals(seconds int) []int {
	GinkgoHelper()
	counts := make([]int, seconds)
	for _, age := range decode[[]time.Duration](p.request("GET", payments.ControlPort, "ages")) {
		if ago := int(age / time.Second); ago < seconds {
			counts[seconds-1-ago]++
		}
	}
	return counts
}

// control gives a payments pod one of its commands.
func (p pod) control(verb, path string) {
	GinkgoHelper()
	Expect(p.request(verb, payments.ControlPort, path).Do(ctx).Error()).To(Succeed())
}

// seen lists the HTTP requests that have reached a payments pod since clearSeen.
func (p pod) seen() []string {
	GinkgoHelper()
	return decode[[]string](p.request("GET", payments.ControlPort, "seen"))
}

func (p pod) clearSeen() {
	GinkgoHelper()
	p.control("DELETE", "seen")
}

// matching returns the outcomes that a matcher accepts.
func matching(matcher types.GomegaMatcher, outcomes []checkout.Outcome) []checkout.Outcome {
	GinkgoHelper()
	return slices.DeleteFunc(slices.Clone(outcomes), func(outcome checkout.Outcome) bool {
		matches, err := matcher.Match(outcome)
		Expect(err).NotTo(HaveOccurred())
		return !matches
	})
}

// timeSpan returns when the first of the calls began, and how long it was until the last had ended.
func timeSpan(outcomes []checkout.Outcome) (began time.Time, took time.Duration) {
	began = slices.MinFunc(outcomes, func(a, b checkout.Outcome) int { return a.Began.Compare(b.Began) }).Began
	return began, slices.MaxFunc(outcomes, byEnd).Ended().Sub(began)
}

func byEnd(a, b checkout.Outcome) int { return a.Ended().Compare(b.Ended()) }

// passedEachSecond counts the calls that got through, by the second of the load in which they ended.
func passedEachSecond(outcomes []checkout.Outcome) (counts []int) {
	began, _ := timeSpan(outcomes)
	for _, outcome := range outcomes {
		second := int(outcome.Ended().Sub(began) / time.Second)
		counts = append(counts, make([]int, max(0, second+1-len(counts)))...)
		if outcome.OK {
			counts[second]++
		}
	}
	return counts
}

// expectBucket checks that a full bucket let its size through, and no more than it can have gained
// meanwhile, however slow the machine. Every other call must have been refused.
func expectBucket(outcomes []checkout.Outcome, size int, fillsIn time.Duration, refused types.GomegaMatcher) {
	GinkgoHelper()
	_, took := timeSpan(outcomes)
	Expect(outcomes).To(HaveEach(Or(getThrough(), refused)))
	Expect(len(matching(getThrough(), outcomes))).
		To(And(BeNumerically(">=", size), BeNumerically("<=", size+int(time.Duration(size)*took/fillsIn))))
}

// percentile is the time within which that share of the calls ended.
func percentile(percent int, outcomes []checkout.Outcome) time.Duration {
	GinkgoHelper()
	Expect(outcomes).NotTo(BeEmpty())
	var took []time.Duration
	for _, outcome := range outcomes {
		took = append(took, outcome.Took)
	}
	slices.Sort(took)
	return took[(len(took)*percent+99)/100-1].Round(100 * time.Microsecond)
}

// summary counts the outcomes of each kind, with their latencies.
func summary(outcomes []checkout.Outcome) (text string) {
	kinds, order := map[string][]checkout.Outcome{}, []string{}
	for _, outcome := range outcomes {
		kind := outcome.Status + " " + outcome.Reason
		if kinds[kind] == nil {
			order = append(order, kind)
		}
		kinds[kind] = append(kinds[kind], outcome)
	}
	for _, kind := range order {
		text += fmt.Sprintf("\n  %4d × %-18s median %v, p99 %v", len(kinds[kind]), kind, percentile(50, kinds[kind]),
			percentile(99, kinds[kind]))
	}
	return text
}

// beItem matches a 200 with that item, which payments made for that user.
func beItem(id uint64, user string) types.GomegaMatcher {
	item := func(body string) (item payments.Item, err error) {
		err = json.Unmarshal([]byte(body), &item)
		return item, err
	}
	return And(getThrough(), HaveField("Body", WithTransform(item, And(HaveField("ID", id), HaveField("For", user)))))
}
