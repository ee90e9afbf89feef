package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/kube"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	operatorLog        = "kubectl -n " + system + " logs deployment/" + kube.OperatorName + " --all-pods"
	webhookServicePort = 443
)

var operator = client.ObjectKey{Namespace: system, Name: kube.OperatorName}

func (e *exam) install(ctx context.Context, c *Check) {
	_, err := e.API.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(v1alpha1.PolicyKind).GroupKind(), v1alpha1.GroupVersion.Version)
	if meta.IsNoMatchError(err) {
		c.add(Fault, "", "the cluster does not know the kind "+v1alpha1.PolicyKind, "check --context; if that is right, "+reinstall)
	} else {
		c.could("discover the cluster's kinds", err)
	}

	var deployment appsv1.Deployment
	if err := e.API.Get(ctx, operator, &deployment); apierrors.IsNotFound(err) {
		c.add(Fault, "", "there is no Deployment "+operator.String(), "check --context; if that is right, "+reinstall)
		e.leaderless = true
		return
	} else if c.could("get deployments in "+system, err) {
		e.replicas(ctx, c, &deployment)
		e.rights(ctx, c, deployment.Spec.Template.Spec.ServiceAccountName)
	}
	e.lease(ctx, c)
	e.service(ctx, c, deployment.Status.ReadyReplicas > 0)
}

func (e *exam) replicas(ctx context.Context, c *Check, deployment *appsv1.Deployment) {
	wanted, ready := *deployment.Spec.Replicas, deployment.Status.ReadyReplicas
	c.summarize("%d of %s ready", ready, count(int(wanted), "replica"))
	if wanted == 0 {
		c.add(Fault, "", "the operator is scaled to zero", fmt.Sprintf("kubectl -n %s scale deployment/%s --replicas=2", system, operator.Name))
		return
	}
	// While one replica is ready, Fusebox works.
	result := Warning
	if ready == 0 {
		result = Fault
	}
	var pods corev1.PodList
	explained := false
	if c.could("list pods in "+system, e.API.List(ctx, &pods, client.InNamespace(system), client.MatchingLabels(deployment.Spec.Selector.MatchLabels))) {
		for i := range pods.Items {
			explained = replica(c, result, &pods.Items[i]) || explained
		}
	}
	if ready >= wanted || explained {
		return
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			c.add(result, "", "the operator's pods cannot be created: "+condition.Message, "lift that quota or admission rule for "+system)
			return
		}
	}
	c.add(result, "", fmt.Sprintf("%s not ready", count(int(wanted-ready), "replica")), "wait if it has just started; otherwise its log says why: "+operatorLog)
}

// replica reports whether it found why a pod of the operator is down.
func replica(c *Check, result Result, pod *corev1.Pod) bool {
	const moreMemory = "raise the Deployment's memory limit: docs/operate/upgrades.md has sizes"
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return false // It has been replaced.
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			c.add(result, podName(pod), "no node takes it: "+condition.Message, "make room on a Linux node, or give the Deployment the tolerations that it needs")
			return true
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		starvedLately(c, pod, &status, moreMemory)
		if problem, cure := containerTrouble(pod, &status, moreMemory); problem != "" {
			c.add(result, podName(pod), problem, cure)
			return true
		}
	}
	return false
}

func (e *exam) lease(ctx context.Context, c *Check) {
	var lease coordinationv1.Lease
	if !c.could("get leases in "+system, client.IgnoreNotFound(e.API.Get(ctx, operator, &lease))) {
		return
	}
	held := *cmp.Or(lease.Spec.HolderIdentity, new("")) != "" && lease.Spec.RenewTime != nil && lease.Spec.LeaseDurationSeconds != nil
	if held && time.Since(lease.Spec.RenewTime.Time) > time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second {
		// This machine's clock may be what is wrong.
		pause(ctx, secondLook)
		var later coordinationv1.Lease
		held = e.API.Get(ctx, operator, &later) == nil && later.ResourceVersion != lease.ResourceVersion
	}
	if e.leaderless = !held; held {
		c.summarize("one leads")
		return
	}
	c.add(Fault, "", "no replica leads, so sidecars get no new rules and every policy's status is frozen",
		"a running replica takes over within 20 s; if none does, its log says why: "+operatorLog)
}

func (e *exam) service(ctx context.Context, c *Check, anyReady bool) {
	var service corev1.Service
	if err := e.API.Get(ctx, operator, &service); apierrors.IsNotFound(err) {
		c.add(Fault, "", "there is no Service "+operator.String()+", by which the API server and the sidecars reach the operator", reinstall)
		return
	} else if !c.could("get services in "+system, err) {
		return
	}
	for _, port := range []int32{webhookServicePort, spec.FeedPort} {
		if !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }) {
			c.add(Fault, "", fmt.Sprintf("Service %s lacks port %d", operator, port), reinstall)
		}
	}
	var list discoveryv1.EndpointSliceList
	if !anyReady || !c.could("list endpointslices in "+system,
		e.API.List(ctx, &list, client.InNamespace(system), client.MatchingLabels{discoveryv1.LabelServiceName: operator.Name})) {
		return
	}
	for _, slice := range list.Items {
		if slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return *cmp.Or(endpoint.Conditions.Ready, new(true)) }) {
			return
		}
	}
	c.add(Fault, "", "Service "+operator.String()+" leads to none of the ready replicas", "restore its selector: "+reinstall)
}
