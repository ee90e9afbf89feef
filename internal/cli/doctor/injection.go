package doctor

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers/workload"
	"github.com/fusebox-operator/fusebox/internal/injection"
)

func (e *exam) injection(ctx context.Context, c *Check) {
	labels, err := e.namespaceLabels()
	c.could("read namespaces, whose labels can opt pods in", err)
	if pods, err := e.pods(); c.could(e.list("pods"), err) {
		injected := 0
		for _, pod := range pods {
			if !injection.HasSidecar(pod) {
				c.add(Fault, podName(pod), workload.Unprotected(pod, labels[pod.Namespace]), "mend the cause, then "+recreate(pod))
				continue
			}
			injected++
			moreMemory := "raise " + v1alpha1.AnnotationProxyMemory + " on the workload, as to 256Mi"
			if problem, cure := containerTrouble(pod, sidecarStatus(pod), moreMemory); problem != "" {
				c.add(Fault, podName(pod), problem, cure)
			}
			starvedLately(c, pod, sidecarStatus(pod), moreMemory)
		}
		c.summarize("%s with the sidecar, of %d that asked", count(injected, "pod"), len(pods))
	}
	e.workloads(ctx, c, "deployment", &appsv1.DeploymentList{})
	e.workloads(ctx, c, "statefulset", &appsv1.StatefulSetList{})
	e.workloads(ctx, c, "daemonset", &appsv1.DaemonSetList{})
	e.workloads(ctx, c, "cronjob", &batchv1.CronJobList{})
	// A policy may be waiting for callers from other namespaces, so this alone is no fault.
	e.unenforced(c, Warning, "its pods lack the sidecar", v1alpha1.ReasonNotInjected)
}

// workloads finds annotations that never reached a pod, and so show in none.
func (e *exam) workloads(ctx context.Context, c *Check, kind string, list client.ObjectList) {
	if !c.could(e.list(kind+"s"), e.API.List(ctx, list, client.InNamespace(e.Namespace))) {
		return
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only if this does.
		object := item.(client.Object)
		subject := kind + " " + client.ObjectKeyFromObject(object).String()
		if pending, err := workload.Inspect(object); err != nil {
			c.add(Fault, subject, strings.ReplaceAll(err.Error(), "\n", "; "), "correct that on the workload, and its pods roll by themselves")
		} else if pending {
			c.add(Fault, subject, "its annotations have not been copied to its pod template",
				fmt.Sprintf("mend the install and the webhook; if those are well, this says why: kubectl -n %s events --for %s/%s", object.GetNamespace(), kind, object.GetName()))
		}
		return nil
	})
}

func (e *exam) capture(_ context.Context, c *Check) {
	if pods, err := e.pods(); c.could(e.list("pods"), err) {
		whole := 0
		for _, pod := range pods {
			gaps := pod.Annotations[v1alpha1.AnnotationPartlyCaptured]
			switch failure := injection.CaptureFailureOf(pod).Message; {
			case !injection.HasSidecar(pod):
			case injection.CaptureFailureOf(pod).Permanent:
				c.add(Fault, podName(pod), failure, "mend node "+pod.Spec.NodeName+" or keep the pod off it, then "+recreate(pod))
			case failure != "":
				c.add(Warning, podName(pod), "at its start: "+failure, "none if its sidecar runs now; otherwise see "+logsOf(pod, v1alpha1.ProxyContainer))
			case gaps != "":
				c.add(Warning, podName(pod), "some traffic bypasses the sidecar: "+gaps, "do as that says, then "+recreate(pod))
			case pod.Status.Phase == corev1.PodRunning:
				whole++
			}
		}
		c.summarize("in place in %s", count(whole, "running pod"))
	}
	e.unenforced(c, Fault, "its target's port is not captured", v1alpha1.ReasonPortNotCaptured)
	policies, _ := e.policies() // The policies check reports the error.
	for i := range policies {
		if policy := &policies[i]; policy.Status.Proxies != nil && policy.Status.Proxies.Unprotected > 0 && enforced(policy).Reason != v1alpha1.ReasonPortNotCaptured {
			c.add(Fault, policyName(policy), "it does not see the calls to "+count(int(policy.Status.Proxies.Unprotected), "target pod"), enforced(policy).Message)
		}
	}
}
