//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// pod drives one pod of a sample service.
type pod struct {
	shop shop
	name string
}

func (p pod) get() (*corev1.Pod, error) {
	var current corev1.Pod
	return &current, objects.Get(ctx, p.shop.key(p.name), &current)
}

func (p pod) current() *corev1.Pod {
	GinkgoHelper()
	current, err := p.get()
	Expect(err).NotTo(HaveOccurred())
	return current
}

// urlByIP is a payments pod's own HTTP address.
func (p pod) urlByIP() string {
	GinkgoHelper()
	return fmt.Sprintf("http://%s:%d", p.current().Status.PodIP, payments.HTTPPort)
}

// request goes through the API server, which reaches pods wherever the node runs.
func (p pod) request(verb string, port int, path string) *rest.Request {
	return clientset.CoreV1().RESTClient().Verb(verb).Namespace(string(p.shop)).
		Resource("pods").Name(fmt.Sprintf("%s:%d", p.name, port)).SubResource("proxy").Suffix(path)
}

func decode[T any](request *rest.Request) (reply T) {
	GinkgoHelper()
	body, err := request.DoRaw(ctx)
	Expect(err).NotTo(HaveOccurred(), "%s", body)
	Expect(json.Unmarshal(body, &reply)).To(Succeed())
	return reply
}

func (p pod) switchTo(mode payments.Mode) {
	GinkgoHelper()
	p.control("POST", string(mode))
}

// send has a checkout pod make one call.
func (p pod) send(request checkout.Request) checkout.Outcome {
	GinkgoHelper()
	body, err := json.Marshal(request)
	Expect(err).NotTo(HaveOccurred())
	return decode[checkout.Outcome](p.request("POST", checkout.Port, "call").Body(body))
}

func (p pod) call(url string) checkout.Outcome {
	GinkgoHelper()
	return p.send(checkout.Request{URL: url})
}

// dial is call over a new connection.
func (p pod) dial(url string) checkout.Outcome {
	GinkgoHelper()
	return p.send(checkout.Request{URL: url, Fresh: true})
}

// reach waits until DNS and kube-proxy know a new Service. It also makes the pod's sidecar a known caller.
func (p pod) reach(url string) {
	GinkgoHelper()
	Eventually(p.dial).WithArguments(url).Should(getThrough())
}

// callUnder calls a healthy URL over new connections, until a policy of the pod's shop has this one sidecar.
// It is for a destination that only its policy captures, of which the sidecar has heard nothing before.
func (p pod) callUnder(policy, url string) {
	GinkgoHelper()
	Eventually(func() (v1alpha1.PolicyStatus, error) {
		Expect(p.dial(url)).To(getThrough())
		return p.shop.statusOf(policy)
	}).Should(HaveField("Proxies", HaveValue(HaveField("UpToDate", BeEquivalentTo(1)))))
}

// trip calls a failing URL until the policy of the pod's shop refuses.
func (p pod) trip(url string) {
	GinkgoHelper()
	Eventually(p.call).WithArguments(url).Should(beRefusedBy(p.shop))
}

func (p pod) counts(url string) checkout.Counts {
	GinkgoHelper()
	return decode[map[string]checkout.Counts](p.request("GET", checkout.Port, "counts"))[url]
}

func (p pod) sidecarMetrics() (string, error) {
	body, err := p.request("GET", spec.AdminPort, "metrics").DoRaw(ctx)
	return string(body), err
}

func (p pod) log(container string) (string, error) {
	body, err := clientset.CoreV1().Pods(string(p.shop)).GetLogs(p.name, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
	return string(body), err
}

// shell runs commands in a pod made withShell. $sidecar is the sidecar's process ID there.
func (p pod) shell(commands string) string {
	GinkgoHelper()
	return p.shop.kubectl("exec", p.name, "--container", "shell", "--", "sh", "-ec", "sidecar=$(pidof fusebox-proxy); "+commands)
}

func beReady() types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady),
		HaveField("Status", corev1.ConditionTrue))))
}

func haveSidecar() types.GomegaMatcher {
	return And(
		HaveField("Labels", HaveKeyWithValue(v1alpha1.LabelInjected, "true")),
		HaveField("Spec.InitContainers", ContainElements(HaveField("Name", v1alpha1.ProxyContainer),
			HaveField("Name", v1alpha1.CaptureContainer))),
	)
}

func haveNoSidecar() types.GomegaMatcher {
	return And(HaveField("Labels", Not(HaveKey(v1alpha1.LabelInjected))), HaveField("Spec.InitContainers", BeEmpty()))
}

func getThrough() types.GomegaMatcher { return HaveField("OK", BeTrue()) }

// failAtPayments matches payments' own 500, which Fusebox let through.
func failAtPayments() types.GomegaMatcher {
	return And(HaveField("Status", "500"), HaveField("Reason", BeEmpty()))
}

func beRefusedBy(s shop) types.GomegaMatcher {
	return And(HaveField("Reason", "circuit-open"), HaveField("Policy", s.policyName()), HaveField("Pod", BeEmpty()))
}
