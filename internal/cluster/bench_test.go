package cluster

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// BenchmarkOneChange puts 1,000 Server policies and 5,000 pods in one namespace, which is the worst case.
func BenchmarkOneChange(b *testing.B) {
	store, ip := NewStore(), netip.MustParseAddr("10.244.0.0")
	var pod *corev1.Pod
	var match resolve.Policy
	for i := range 1000 {
		name := fmt.Sprint("app-", i)
		service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": name}}}
		service.Namespace, service.Name = "shop", name
		store.setService(service)
		match = resolve.Policy{Namespace: "shop", Name: name, Server: true, Target: resolve.Target{Namespace: "shop", Service: name}}
		store.Publish(match, spec.Policy{Name: match.Key()})
		for range 5 {
			ip, pod = ip.Next(), capturing("8080")
			pod.Name, pod.UID, pod.Labels = ip.String(), types.UID(ip.String()), service.Spec.Selector
			pod.Status.PodIPs = []corev1.PodIP{{IP: ip.String()}}
			store.setPod(pod)
		}
	}
	b.Run("pod", func(b *testing.B) {
		for b.Loop() {
			store.deletePod(pod)
			store.setPod(pod)
		}
	})
	b.Run("policy", func(b *testing.B) {
		for generation := int64(1); b.Loop(); generation++ {
			store.Publish(match, spec.Policy{Name: match.Key(), Generation: generation})
			store.Reach(match.Key())
		}
	})
	b.Run("bypass", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			store.setBypass(Bypass{Override: &spec.Override{State: spec.Bypass, Reason: fmt.Sprint(i)}})
		}
	})
}
