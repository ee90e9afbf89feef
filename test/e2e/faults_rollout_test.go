//go:build e2e

package e2e

import (
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// deploy runs two of a pod behind a Service. They serve on for a while after their deletion, as any that roll cleanly must.
func (s shop) deploy(name string, p *corev1.Pod) {
	GinkgoHelper()
	p.Labels = map[string]string{"app": name}
	p.Spec.TerminationGracePeriodSeconds = new(int64(30))
	p.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	service := paymentsService(name)
	service.Spec.Ports = service.Spec.Ports[:1]
	s.create(service)
	s.create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: p.Labels}, Template: template(p),
	}})
	s.kubectl("rollout", "status", "deployment/"+name)
}

// roll returns once the Deployment's old pods are gone.
func (s shop) roll(name string) {
	GinkgoHelper()
	s.kubectl("rollout", "restart", "deployment/"+name)
	s.kubectl("rollout", "status", "deployment/"+name)
	Eventually(s.podsWith).WithArguments(&metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}).Should(HaveLen(2))
}

// A shopper with no sidecar calls storefront, which calls goods.
var _ = It("Rolling a caller and its target fails no more calls than without Fusebox", Label("long"), func() {
	rollBoth := func(name string, s shop, caller, target podOption, ready func()) int {
		s.deploy("goods", paymentsPod("", target))
		s.deploy("storefront", samplePod("storefront", "", checkout.StorefrontPort, []podOption{caller}))
		shopper := s.start(checkoutPod("shopper", unannotated))[0]
		kept := get("http://storefront/goods?id=1")
		fresh := checkout.Request{URL: kept.URL, Get: true, Fresh: true}
		Eventually(shopper.send).WithArguments(fresh).Should(getThrough())
		load := shopper.startLoad(60, kept, fresh)
		ready()
		for range 2 {
			s.roll("storefront")
			s.roll("goods")
		}
		ready()
		failed := load.end("Failed calls " + name)
		Expect(100*len(failed)).To(BeNumerically("<", len(load.since(time.Time{}))), "so many failures leave nothing to compare: %s",
			summary(failed))
		return len(failed)
	}
	without := rollBoth("without Fusebox", newShop(), unannotated, unannotated, func() {})

	s := newShop()
	s.applyPolicy("target: {service: goods}, timeout: 20s")
	s.applyServerPolicy("goods", allowing(s))
	with := rollBoth("with Fusebox", s, annotated(v1alpha1.AnnotationInject, "true"), capturing(strconv.Itoa(payments.HTTPPort)), func() {
		for _, policy := range []string{"payments", "guard"} {
			Eventually(s.statusOf).WithArguments(policy).
				Should(And(beInState(v1alpha1.StateClosed), HaveField("Proxies.UpToDate", int32(2))))
		}
	})
	Expect(with).To(BeNumerically("<=", without))
})
