package cluster

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestWhichPodChangesConcernStatus(t *testing.T) {
	failCapture := func(message string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: v1alpha1.CaptureContainer, State: ended}}
		}
	}
	store, pod := NewStore(), capturing("8080")
	pod.UID, pod.Status.Phase = "pod-1", corev1.PodRunning
	var got Change
	store.OnChange(func(change Change) { got = change })
	for _, step := range []struct {
		name                 string
		edit                 func(*corev1.Pod)
		concerns, uncaptured bool
		// listed is how many UncapturedCallers there then are.
		listed int
	}{
		{name: "it appears", edit: func(*corev1.Pod) {}, concerns: true},
		{name: "it gets an address", edit: func(pod *corev1.Pod) { pod.Status.PodIPs = []corev1.PodIP{{IP: "10.244.0.7"}} }},
		{name: "it becomes ready", edit: func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}},
		{name: "it skips a port", edit: func(pod *corev1.Pod) { pod.Annotations[v1alpha1.AnnotationSkipPorts] = "80" }, concerns: true},
		{name: "its sidecar is late", edit: failCapture("no heartbeat"), concerns: true},
		{name: "capture fails for good", edit: failCapture(spec.NoTable), concerns: true, uncaptured: true, listed: 1},
		{name: "it ends", edit: func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }, concerns: true, uncaptured: true},
	} {
		got = Change{}
		step.edit(pod)
		store.setPod(pod)
		listed := len(slices.Collect(store.UncapturedCallers(&onPayments)))
		if (got.CallersIn == "shop") != step.concerns || got.Uncaptured != step.uncaptured || listed != step.listed {
			t.Errorf("%s: got %+v, with %d uncaptured", step.name, got, listed)
		}
	}
	if store.Pod(pod.UID) != nil {
		t.Error("the pod is still known after it ended")
	}
}

func TestAServiceChangeConcernsOnlyThePoliciesThatUseIt(t *testing.T) {
	store, _ := served()
	fallback := spec.RuleSet{Fallback: &spec.Fallback{Service: &spec.FallbackService{Name: "payments"}}}
	fallsBack := resolve.Policy{Namespace: "shop", Name: "api", Target: resolve.Target{Host: "api.example.com"}}
	unrelated := resolve.Policy{Namespace: "shop", Name: "search", Target: resolve.Target{Namespace: "shop", Service: "search"}}
	store.Publish(fallsBack, spec.Policy{RuleSet: fallback})
	store.Publish(unrelated, spec.Policy{})
	var got Change
	store.OnChange(func(change Change) { got = change })

	store.deleteService(&corev1.Service{ObjectMeta: payments})
	if want := []types.NamespacedName{onPayments.NamespacedName(), fallsBack.NamespacedName()}; !slices.Equal(got.ServiceUsers, want) {
		t.Errorf("got %v, want %v", got.ServiceUsers, want)
	}
	if store.Withdraw(fallsBack.NamespacedName()); len(store.fallbackUsers) > 0 {
		t.Errorf("a withdrawn policy is still in %v", store.fallbackUsers)
	}
}
