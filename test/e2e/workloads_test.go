//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("Opting in", func() {
	named := metav1.ObjectMeta{Name: "checkout"}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "checkout"}}
	plain := func() corev1.PodTemplateSpec { return template(checkoutPod("", unannotated)) }

	// settle waits until checkout is one ready pod of that sort, and returns it.
	settle := func(s shop, matcher types.GomegaMatcher) pod {
		GinkgoHelper()
		var pods []*corev1.Pod
		Eventually(func() (_ []*corev1.Pod, err error) {
			pods, err = s.pods("checkout")
			return pods, err
		}).Should(ConsistOf(And(matcher, beReady())))
		return pod{s, pods[0].Name}
	}

	It("follows a Deployment through annotate, re-apply, removal and rollout undo, with no loop", func() {
		const manifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: checkout}, spec: {
  selector: {matchLabels: {app: checkout}},
  template: {metadata: {labels: {app: checkout}}, spec: {containers: [{name: checkout, image: "` + sampleImage + `", args: [checkout]}]}}}}`
		s := newShop()
		generation := func() (int64, error) {
			var deployment appsv1.Deployment
			err := objects.Get(ctx, s.key("checkout"), &deployment)
			return deployment.Generation, err
		}
		rest := func(matcher types.GomegaMatcher) {
			GinkgoHelper()
			settle(s, matcher)
			settled, err := generation()
			Expect(err).NotTo(HaveOccurred())
			Consistently(generation).Should(Equal(settled))
		}
		s.apply(manifest)
		settle(s, haveNoSidecar())

		s.kubectl("annotate", "deployment", "checkout", "fusebox.dev/inject=true")
		injected := settle(s, haveSidecar())
		s.apply(manifest)
		rest(And(haveSidecar(), HaveField("Name", injected.name)))

		s.kubectl("annotate", "deployment", "checkout", "fusebox.dev/inject-")
		settle(s, haveNoSidecar())
		s.kubectl("rollout", "undo", "deployment/checkout")
		rest(haveSidecar())

		By("removing the annotation after rollout undo took the template's fields over")
		s.kubectl("annotate", "deployment", "checkout", "fusebox.dev/inject-")
		settle(s, haveNoSidecar())

		By("undoing the rollout that the annotation caused")
		s.kubectl("annotate", "deployment", "checkout", "fusebox.dev/inject=true")
		settle(s, haveSidecar())
		s.kubectl("rollout", "undo", "deployment/checkout")
		rest(haveNoSidecar())
	})

	DescribeTable("by an annotation on the workload protects its pods until it is removed", func(kind string, workload client.Object) {
		s, target, _ := openShop()
		s.applyPolicy("target: {service: payments}, " + opensAtFirstFailure)
		s.create(workload)
		settle(s, haveNoSidecar())

		s.kubectl("annotate", kind, "checkout", "fusebox.dev/inject=Enabled")
		target.switchTo(payments.Fail)
		settle(s, haveSidecar()).trip(paymentsURL)

		s.kubectl("annotate", kind, "checkout", "fusebox.dev/inject-")
		Expect(settle(s, haveNoSidecar()).call(paymentsURL)).To(failAtPayments())
	},
		Entry("StatefulSet", "statefulset", &appsv1.StatefulSet{
			ObjectMeta: named, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: plain()},
		}),
		Entry("DaemonSet", "daemonset", &appsv1.DaemonSet{
			ObjectMeta: named, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: plain()},
		}),
	)

	It("by an annotation on a CronJob reaches its next Job", func() {
		s, _, _ := smallShop(warmingUp)
		job := batchv1.JobSpec{Template: template(checkoutPod("", unannotated, runningOnce("call", paymentsURL)))}
		cronJob := &batchv1.CronJob{ObjectMeta: named, Spec: batchv1.CronJobSpec{
			Schedule: "@yearly", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: job},
		}}
		s.create(cronJob)
		s.kubectl("annotate", "cronjob", "checkout", "fusebox.dev/inject=true")
		Eventually(func() (*batchv1.CronJob, error) { return cronJob, objects.Get(ctx, s.key("checkout"), cronJob) }).
			Should(HaveField("Spec.JobTemplate.Spec.Template.Annotations", HaveKey(v1alpha1.AnnotationInject)))

		s.kubectl("create", "job", "now", "--from", "cronjob/checkout")
		Eventually(s.pods).WithArguments("checkout").Should(ConsistOf(And(haveSidecar(), HaveField("Status.Phase", corev1.PodSucceeded))))
	})

	It("by an annotation on a pod template protects its pods", func() {
		s, target, _ := openShop()
		s.create(&appsv1.Deployment{
			ObjectMeta: named, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template(checkoutPod(""))},
		})
		s.applyPolicy("target: {service: payments}, " + opensAtFirstFailure)
		target.switchTo(payments.Fail)
		settle(s, haveSidecar()).trip(paymentsURL)
	})

	It("by a namespace label protects every new pod but those that opt out", func() {
		s, target, _ := openShop()
		s.kubectl("label", "namespace", string(s), "fusebox.dev/inject=true")
		// The API server matches webhooks against its own cache of namespaces.
		Eventually(func() (*corev1.Pod, error) { return s.admit(checkoutPod("probe", unannotated)) }).Should(haveSidecar())
		s.applyPolicy("target: {service: payments}, " + opensAtFirstFailure)
		target.switchTo(payments.Fail)

		callers := s.start(checkoutPod("in", unannotated), checkoutPod("out", annotated(v1alpha1.AnnotationInject, "false")))
		callers[0].trip(paymentsURL)
		Expect(callers[1].get()).To(haveNoSidecar())
	})

	DescribeTable("lets a Job end as it would have", func(mode payments.Mode, condition string, exitCode int) {
		s, target, _ := smallShop(warmingUp)
		target.switchTo(mode)
		s.create(&batchv1.Job{ObjectMeta: named, Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)), Template: template(checkoutPod("", runningOnce("call", paymentsURL))),
		}})
		s.kubectl("wait", "--timeout=2m", "--for=condition="+condition, "job/checkout")
		Expect(s.pods("checkout")).To(ConsistOf(And(
			haveSidecar(),
			HaveField("Status.ContainerStatuses", ConsistOf(HaveField("State.Terminated.ExitCode", BeEquivalentTo(exitCode)))),
			HaveField("Status.InitContainerStatuses", HaveEach(HaveField("State.Terminated.ExitCode", BeZero()))),
		)))
	},
		Entry("one that succeeds", payments.Heal, "Complete", 0),
		Entry("one that fails", payments.Fail, "Failed", 1),
	)
})
