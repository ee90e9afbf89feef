//go:build e2e

package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// shop is a test namespace, named after the sample application that runs in it.
// Its policy is named payments, unless that is an example.
type shop string

// opensAtFirstFailure is a breaker that opens at the first failure and stays open for the rest of the spec.
const opensAtFirstFailure = "breaker: {consecutiveFailures: 1, openFor: 10m}"

// newShop makes a namespace that lasts as long as the spec.
func newShop() shop {
	GinkgoHelper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-"}}
	Expect(objects.Create(ctx, namespace)).To(Succeed())
	s := shop(namespace.Name)
	DeferCleanup(func() {
		dumpOnFailure(s)
		Expect(objects.Delete(ctx, namespace)).To(Succeed())
	})
	Eventually(func() error { return objects.Get(ctx, s.key("default"), &corev1.ServiceAccount{}) }).Should(Succeed())
	return s
}

// openShop is a new shop with a payments pod behind a Service of that name, and a ready caller for each pod given.
func openShop(callers ...*corev1.Pod) (shop, pod, []pod) {
	GinkgoHelper()
	s := newShop()
	s.create(paymentsService("payments"))
	started := s.start(append([]*corev1.Pod{paymentsPod("payments")}, callers...)...)
	return s, started[0], started[1:]
}

// smallShop is a shop with payments and one injected caller, which has reached payments.
func smallShop(options ...podOption) (s shop, payments, checkout pod) {
	GinkgoHelper()
	s, payments, callers := openShop(checkoutPod("checkout", options...))
	callers[0].reach(paymentsURL)
	return s, payments, callers[0]
}

func (s shop) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: string(s), Name: name}
}

// policyName is the policy as the Fusebox-Policy header names it.
func (s shop) policyName() string { return s.key("payments").String() }

func (s shop) create(object client.Object) {
	GinkgoHelper()
	object.SetNamespace(string(s))
	Expect(objects.Create(ctx, object)).To(Succeed())
}

// admit returns a pod as the API server would store it, without storing it.
func (s shop) admit(p *corev1.Pod) (*corev1.Pod, error) {
	p.Namespace = string(s)
	return p, objects.Create(ctx, p, client.DryRunAll)
}

// start creates pods, and returns them once all are ready.
func (s shop) start(pods ...*corev1.Pod) []pod {
	GinkgoHelper()
	for _, p := range pods {
		s.create(p)
	}
	var started []pod
	for _, p := range pods {
		started = append(started, s.ready(p.Name))
	}
	return started
}

func (s shop) ready(name string) pod {
	GinkgoHelper()
	p := pod{s, name}
	Eventually(p.get).Should(beReady())
	return p
}

// pods lists the pods of an app, but for those that are being deleted.
func (s shop) pods(app string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := objects.List(ctx, &list, client.InNamespace(s), client.MatchingLabels{"app": app})
	var live []*corev1.Pod
	for i, p := range list.Items {
		if p.DeletionTimestamp == nil {
			live = append(live, &list.Items[i])
		}
	}
	return live, err
}

// applyPolicy takes the fields of the spec, in YAML's flow style.
func (s shop) applyPolicy(fields string) {
	GinkgoHelper()
	s.apply(fmt.Sprintf("{apiVersion: fusebox.dev/v1alpha1, kind: CircuitBreakerPolicy, metadata: {name: payments}, spec: {%s}}", fields))
}

// enforce applies the policy, and waits until that many sidecars have it.
func (s shop) enforce(sidecars int, fields string) {
	GinkgoHelper()
	s.applyPolicy(fields)
	Eventually(s.status).Should(HaveField("Proxies", HaveValue(HaveField("UpToDate", BeEquivalentTo(sidecars)))))
}

func (s shop) status() (v1alpha1.PolicyStatus, error) { return s.statusOf("payments") }

func (s shop) statusOf(name string) (v1alpha1.PolicyStatus, error) {
	var policy v1alpha1.CircuitBreakerPolicy
	err := objects.Get(ctx, s.key(name), &policy)
	return policy.Status, err
}

// watchStatus returns a function that waits for the policy's next status. Unlike polling, it misses no write.
func (s shop) watchStatus() func() v1alpha1.PolicyStatus {
	GinkgoHelper()
	writes, err := objects.Watch(ctx, &v1alpha1.CircuitBreakerPolicyList{}, client.InNamespace(s))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(writes.Stop)
	return func() v1alpha1.PolicyStatus {
		GinkgoHelper()
		var write watch.Event
		Eventually(writes.ResultChan()).Should(Receive(&write))
		return write.Object.(*v1alpha1.CircuitBreakerPolicy).Status
	}
}

// events lists the Events about the object of that name.
func (s shop) events(name string) ([]corev1.Event, error) {
	var list corev1.EventList
	err := objects.List(ctx, &list, client.InNamespace(s), client.MatchingFields{"involvedObject.name": name})
	return list.Items, err
}

func beInState(state v1alpha1.State) types.GomegaMatcher { return HaveField("State", state) }

func haveCondition(kind string, status metav1.ConditionStatus, reason string, more ...types.GomegaMatcher) types.GomegaMatcher {
	find := func(policy v1alpha1.PolicyStatus) *metav1.Condition {
		return meta.FindStatusCondition(policy.Conditions, kind)
	}
	return WithTransform(find, HaveValue(And(HaveField("Status", status), HaveField("Reason", reason), And(more...))))
}

func haveEvent(kind, reason, words string) types.GomegaMatcher {
	return ContainElement(And(HaveField("Type", kind), HaveField("Reason", reason), HaveField("Message", ContainSubstring(words))))
}
