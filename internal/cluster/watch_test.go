package cluster

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var (
	clusterAddress = netip.MustParseAddrPort("10.96.0.12:80")
	podAddress     = netip.MustParseAddrPort("10.244.0.7:8080")
	onPayments     = resolve.Policy{Namespace: "shop", Name: "payments", Target: resolve.Target{Namespace: "shop", Service: "payments"}, Ejects: true}
)

func serviceAt(meta metav1.ObjectMeta, ip string) *corev1.Service {
	return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector: meta.Labels, ClusterIPs: []string{ip},
		Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("web")}},
	}}
}

// served returns a store in which a Service, with a policy, has one pod.
func served(ports ...corev1.ContainerPort) (*Store, *corev1.Pod) {
	store, pod := NewStore(), &corev1.Pod{ObjectMeta: payments}
	pod.Spec.Containers = []corev1.Container{{Ports: append(ports, corev1.ContainerPort{Name: "web", ContainerPort: 8080, Protocol: corev1.ProtocolTCP})}}
	pod.Status.PodIPs = []corev1.PodIP{{IP: podAddress.Addr().String()}}
	store.setPod(pod)
	store.setService(serviceAt(payments, clusterAddress.Addr().String()))
	store.Publish(onPayments, spec.Policy{Name: onPayments.Key()})
	return store, pod
}

func TestANamedPortIsTheFirstTCPPortOfThatName(t *testing.T) {
	for protocol, want := range map[corev1.Protocol]uint16{corev1.ProtocolTCP: 7070, corev1.ProtocolUDP: 8080} {
		store, _ := served(corev1.ContainerPort{Name: "web", ContainerPort: 7070, Protocol: protocol})
		for _, port := range []uint16{7070, 8080} {
			if got := store.Bind(resolve.Caller{}, netip.AddrPortFrom(podAddress.Addr(), port)); (got.Policy != nil) != (port == want) {
				t.Errorf("after a %s port of the name, port %d has %+v", protocol, port, got)
			}
		}
	}
}

func TestAPodThatHasEndedGivesUpItsAddress(t *testing.T) {
	for phase, keeps := range map[corev1.PodPhase]bool{corev1.PodRunning: true, corev1.PodSucceeded: false, corev1.PodFailed: false} {
		store, pod := served()
		pod.Status.Phase = phase
		store.setPod(pod)
		bound, caller := store.Bind(resolve.Caller{}, podAddress), store.Identify(podAddress.Addr())
		if (bound.Policy != nil) != keeps || (caller != spec.Caller{}) != keeps {
			t.Errorf("%s: its address has %+v, and is taken for %q", phase, bound, caller)
		}
	}
}

func TestADeletedSliceTakesItsEndpointsWithIt(t *testing.T) {
	store, _ := served()
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "payments-1", Labels: map[string]string{discoveryv1.LabelServiceName: "payments"}},
		Ports:      []discoveryv1.EndpointPort{{Name: new(""), Port: new(int32(8080)), Protocol: new(corev1.ProtocolTCP)}},
		Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{podAddress.Addr().String()}}},
	}
	store.setSlice(slice)
	if got := store.Bind(resolve.Caller{}, clusterAddress).Binding.Endpoints; !slices.Equal(got, []netip.AddrPort{podAddress}) {
		t.Fatalf("with the slice: got %v", got)
	}
	var announced Change
	store.OnChange(func(change Change) { announced = change })
	store.deleteSlice(slice)
	if got := store.Bind(resolve.Caller{}, clusterAddress).Binding.Endpoints; len(got) > 0 || !slices.Contains(announced.IPs, clusterAddress.Addr()) {
		t.Errorf("without it: got %v, by %+v", got, announced)
	}
}

func TestARoutesFallbackFollowsItsService(t *testing.T) {
	store, _ := served()
	store.Publish(onPayments, spec.Policy{Name: onPayments.Key(), Routes: []spec.Route{
		{Name: "r", RuleSet: spec.RuleSet{Fallback: &spec.Fallback{Service: &spec.FallbackService{Name: "backup"}}}},
	}})
	addressesIn := func(bound Bound) []netip.AddrPort { return bound.Policy.Routes[0].Fallback.Service.Addresses }
	backup := serviceAt(metav1.ObjectMeta{Namespace: "shop", Name: "backup"}, "10.96.0.13")

	store.setService(backup)
	sent := store.Bind(resolve.Caller{}, clusterAddress)
	store.deleteService(backup)
	if got := addressesIn(sent); !slices.Equal(got, []netip.AddrPort{netip.MustParseAddrPort("10.96.0.13:80")}) {
		t.Errorf("what was sent while the Service was there has %v", got)
	}
	if got := addressesIn(store.Bind(resolve.Caller{}, clusterAddress)); got != nil {
		t.Errorf("once it is deleted the route has %v", got)
	}
}

func TestWhatABrokenWatchMissedIsDeletedAllTheSame(t *testing.T) {
	store, pod := served()
	handler := handlerOf(store.setPod, store.deletePod)
	successor := pod.DeepCopy()
	successor.UID = "another"

	handler.OnUpdate(pod, successor)
	if _, known := store.Caller(pod.UID); known || store.Bind(resolve.Caller{}, podAddress).Policy == nil {
		t.Errorf("a pod that was made again is still a caller (%v), or its successor has no policy", known)
	}
	handler.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: successor})
	if got := store.Bind(resolve.Caller{}, podAddress); got.Policy != nil {
		t.Errorf("a deleted pod's address has %+v", got)
	}
}
