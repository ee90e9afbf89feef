package cluster

import (
	"net/netip"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var payments = metav1.ObjectMeta{Namespace: "shop", Name: "payments", Labels: map[string]string{"app": "payments"}}

func publish(store *Store) {
	store.Publish(
		resolve.Policy{Namespace: "shop", Name: "payments", Target: resolve.Target{Namespace: "shop", Service: "payments"}},
		spec.Policy{Name: "shop/payments"})
}

func TestWhichAddressesAServiceHas(t *testing.T) {
	port := func(protocol corev1.Protocol, target intstr.IntOrString) []corev1.ServicePort {
		return []corev1.ServicePort{{Port: 80, Protocol: protocol, TargetPort: target}}
	}
	numbered := port(corev1.ProtocolTCP, intstr.FromInt32(8080))
	named := func(name string) corev1.ServiceSpec {
		return corev1.ServiceSpec{Ports: port(corev1.ProtocolTCP, intstr.FromString(name))}
	}
	pod := &corev1.Pod{ObjectMeta: payments, Spec: corev1.PodSpec{InitContainers: []corev1.Container{
		{Ports: []corev1.ContainerPort{{Name: "setup", ContainerPort: 7070, Protocol: corev1.ProtocolTCP}}},
		{
			Ports:         []corev1.ContainerPort{{Name: "sidecar", ContainerPort: 9090, Protocol: corev1.ProtocolTCP}},
			RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		},
	}}, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.244.0.7"}, {IP: "fd00::7"}}}}

	for name, test := range map[string]struct {
		service corev1.ServiceSpec
		address string
		bound   bool
	}{
		"a second cluster IP":      {corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.12", "fd96::12"}, Ports: numbered}, "[fd96::12]:80", true},
		"a pod's second IP":        {corev1.ServiceSpec{Ports: numbered}, "[fd00::7]:8080", true},
		"headless, with no ports":  {corev1.ServiceSpec{ClusterIP: "None", ClusterIPs: []string{"None"}}, "10.244.0.7:1234", true},
		"a native sidecar's port":  {named("sidecar"), "10.244.0.7:9090", true},
		"an init container's port": {named("setup"), "10.244.0.7:7070", false},
		"a UDP port":               {corev1.ServiceSpec{Ports: port(corev1.ProtocolUDP, intstr.FromInt32(8080))}, "10.244.0.7:8080", false},
		"an external name's pods":  {corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, Ports: numbered}, "10.244.0.7:8080", false},
	} {
		store := NewStore()
		publish(store)
		store.setPod(pod)
		test.service.Selector = payments.Labels
		store.setService(&corev1.Service{ObjectMeta: payments, Spec: test.service})
		if got := store.Bind(resolve.Caller{}, netip.MustParseAddrPort(test.address)); (got.Policy != nil) != test.bound {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatChangesNothingIsNotAnnounced(t *testing.T) {
	store, changes := NewStore(), 0
	store.OnChange(func(Change) { changes++ })
	for range 2 {
		store.setService(&corev1.Service{ObjectMeta: payments, Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.12"}}})
		store.setPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "checkout", UID: "pod-1"}})
		publish(store)
	}
	if changes != 3 {
		t.Errorf("got %d changes", changes)
	}
}

func TestLoadingEndsWhenEveryPolicyIsPublishedWithdrawnOrDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, loaded := NewStore(), make(chan error, 1)
		names := []types.NamespacedName{{Namespace: "shop", Name: "payments"}, {Namespace: "shop", Name: "invalid"}, {Namespace: "shop", Name: "gone"}}
		go func() { loaded <- store.awaitPolicies(t.Context(), names) }()
		for _, decide := range []func(){
			func() { store.Withdraw(names[1]) },
			func() { publish(store) },
			func() {
				store.stopAwaiting(&v1alpha1.CircuitBreakerPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "gone"}})
			},
		} {
			synctest.Wait()
			if len(loaded) > 0 {
				t.Fatal("loading ended early")
			}
			decide()
		}
		if err := <-loaded; err != nil {
			t.Error(err)
		}
	})
}
